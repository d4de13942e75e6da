//! A workbook as one table for each sheet.
//!
//! anydoc would leave out filtered rows without a word, show the built-in Chinese date formats as numbers, and stop at
//! about 600,000 cells.

use std::{collections::BTreeMap, io::Cursor, thread};

use calamine::{DataRef, Range, Reader, SheetType, SheetVisible, Xls, XlsError, Xlsb, Xlsx, XlsxError};

use super::{
    COMPOUND, ConvertError,
    numbers::{self, NumberFormat},
    xls,
};
use crate::prompts::page;

/// A longer workbook starts with where each sheet is.
const SHORT_CHARS: usize = 4000;

/// A row and a column, from 0.
pub type Place = (u32, u32);

struct Sheet {
    name: String,
    hidden: bool,
    /// Only rows that hold something.
    rows: BTreeMap<u32, Vec<String>>,
    shows_formulas: bool,
}

pub fn markdown(bytes: &[u8]) -> Result<String, ConvertError> {
    let sheets = if bytes.starts_with(COMPOUND) {
        let book = Xls::new(Cursor::new(bytes)).map_err(|error| match error {
            XlsError::Password => ConvertError::Encrypted,
            error => ConvertError::damaged(error),
        })?;
        read_binary(book, &xls::Formats::read(bytes).unwrap_or_default())?
    } else if memchr::memmem::rfind(bytes, b"xl/workbook.bin").is_some() {
        read_binary(
            Xlsb::new(Cursor::new(bytes)).map_err(ConvertError::damaged)?,
            &xls::Formats::default(),
        )?
    } else {
        read_xlsx(bytes).map_err(ConvertError::damaged)?
    };
    let tables = Vec::from_iter(sheets.iter().map(Sheet::table));
    Ok(contents(&sheets, &tables) + &tables.concat())
}

fn worksheets<'a>(book: &impl Reader<Cursor<&'a [u8]>>) -> Vec<Sheet> {
    let sheets = book
        .sheets_metadata()
        .iter()
        .filter(|sheet| sheet.typ == SheetType::WorkSheet);
    Vec::from_iter(sheets.map(|sheet| Sheet {
        name: sheet.name.clone(),
        hidden: sheet.visible != SheetVisible::Visible,
        rows: BTreeMap::new(),
        shows_formulas: false,
    }))
}

fn read_binary<'a>(
    mut book: impl Reader<Cursor<&'a [u8]>, Error: ToString>,
    formats: &xls::Formats,
) -> Result<Vec<Sheet>, ConvertError> {
    let (mut sheets, names) = (worksheets(&book), book.sheet_names());
    let (mut lacking, mut calculated) = (Vec::new(), false);
    for sheet in &mut sheets {
        let number = names.iter().position(|name| *name == sheet.name).unwrap_or_default();
        let cells: Range<_> = book.worksheet_range(&sheet.name).map_err(ConvertError::damaged)?;
        let (top, left) = cells.start().unwrap_or_default();
        for (row, column, value) in cells.used_cells() {
            let place = (top + row as u32, left + column as u32);
            sheet.set(place, numbers::show(value, formats.of(number, place)));
        }
        let (formulas, mut found) = (book.worksheet_formula(&sheet.name).unwrap_or_default(), Vec::new());
        let (top, left) = formulas.start().unwrap_or_default();
        for (row, column, formula) in formulas.used_cells() {
            let place = (top + row as u32, left + column as u32);
            calculated |= cells
                .get_value(place)
                .is_some_and(|value| !value.to_string().is_empty());
            found.extend((!calculated).then(|| (place, formula.clone())));
        }
        lacking.push(found);
    }
    // Programs that write these formats give every formula an empty text as its result.
    if !calculated {
        sheets
            .iter_mut()
            .zip(lacking)
            .for_each(|(sheet, formulas)| sheet.show_formulas(formulas));
    }
    Ok(sheets)
}

fn read_xlsx(bytes: &[u8]) -> Result<Vec<Sheet>, XlsxError> {
    // The library gives a cell's format or its formula, so the file is read twice, side by side.
    let (sheets, formulas) = thread::scope(|scope| {
        let formulas = scope.spawn(|| uncalculated(bytes));
        (
            values(bytes),
            formulas.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        )
    });
    let mut sheets = sheets?;
    sheets
        .iter_mut()
        .zip(formulas?)
        .for_each(|(sheet, formulas)| sheet.show_formulas(formulas));
    Ok(sheets)
}

fn values(bytes: &[u8]) -> Result<Vec<Sheet>, XlsxError> {
    let mut book = Xlsx::new(Cursor::new(bytes))?;
    let mut sheets = worksheets(&book);
    for sheet in &mut sheets {
        let mut cells = book.worksheet_cells_reader(&sheet.name)?;
        let codes = cells
            .styles()
            .iter()
            .map(|style| style.number_format.as_ref().map(|it| it.format_code.as_str()));
        let formats = Vec::from_iter(codes.map(|code| code.and_then(NumberFormat::parse)));
        while let Some((cell, style)) = cells.next_cell_with_style_id()? {
            let format = formats.get(style).and_then(Option::as_ref);
            sheet.set(
                cell.get_position(),
                numbers::show(&cell.get_value().clone().into(), format),
            );
        }
    }
    Ok(sheets)
}

/// For each sheet, the formulas that have no result. Programs that write workbooks leave it out, or put 0 for all.
fn uncalculated(bytes: &[u8]) -> Result<Vec<Vec<(Place, String)>>, XlsxError> {
    let mut book = Xlsx::new(Cursor::new(bytes))?;
    let (mut sheets, mut calculated) = (Vec::new(), false);
    for sheet in worksheets(&book) {
        let (mut cells, mut found) = (book.worksheet_cells_reader(&sheet.name)?, Vec::new());
        while let Some(cell) = cells.next_cell_with_formula()? {
            match (cell.formula, cell.value) {
                (Some(formula), DataRef::Empty) => found.push((cell.pos, formula, false)),
                (Some(formula), DataRef::Float(0.0) | DataRef::Int(0)) => found.push((cell.pos, formula, true)),
                (formula, _) => calculated |= formula.is_some(),
            }
        }
        sheets.push(found);
    }
    let lacking = |(place, formula, zero): (Place, String, bool)| (!(zero && calculated)).then_some((place, formula));
    Ok(sheets
        .into_iter()
        .map(|found| found.into_iter().filter_map(lacking).collect())
        .collect())
}

impl Sheet {
    fn set(&mut self, (row, column): Place, mut text: String) {
        if text.trim().is_empty() {
            return;
        }
        if text.contains(['|', '\n', '\r']) {
            text = text
                .replace('|', "\\|")
                .replace("\r\n", "\n")
                .replace(['\n', '\r'], "<br>");
        }
        let cells = self.rows.entry(row).or_default();
        cells.resize(cells.len().max(column as usize + 1), String::new());
        cells[column as usize] = text;
    }

    fn show_formulas(&mut self, formulas: Vec<(Place, String)>) {
        self.shows_formulas = !formulas.is_empty();
        formulas
            .into_iter()
            .for_each(|(place, formula)| self.set(place, format!("={formula}")));
    }

    /// How many rows above the header are titles, which are no part of the table.
    fn titles(&self) -> usize {
        let filled = |cells: &[String]| cells.iter().filter(|cell| !cell.is_empty()).count();
        self.rows
            .values()
            .take(6)
            .position(|cells| filled(cells) > 1)
            .unwrap_or(0)
    }

    fn table(&self) -> String {
        let mut text = format!("## {}{}\n\n", self.name, if self.hidden { " (hidden)" } else { "" });
        if self.shows_formulas {
            text += &format!("{}\n\n", page!("documents").part("formulas"));
        }
        let titles = self.titles();
        for title in self.rows.values().take(titles) {
            text.extend([title.concat().as_str(), "\n\n"]);
        }
        let rows = || self.rows.values().skip(titles);
        let left = rows()
            .filter_map(|cells| cells.iter().position(|cell| !cell.is_empty()))
            .min()
            .unwrap_or(0);
        let right = rows().map(Vec::len).max().unwrap_or(0);
        for (number, cells) in rows().enumerate() {
            // Only the header must have every column.
            for column in left..if number == 0 { right } else { cells.len() } {
                text.extend(["| ", cells.get(column).map_or("", |cell| cell.trim()), " "]);
            }
            text += "|\n";
            if number == 0 {
                text.extend(["|---".repeat(right - left).as_str(), "|\n"]);
            }
        }
        text + if self.rows.is_empty() { "[empty]\n\n" } else { "\n" }
    }
}

/// Lets a reader see how much there is, and go straight to a later sheet.
fn contents(sheets: &[Sheet], tables: &[String]) -> String {
    let lengths = Vec::from_iter(tables.iter().map(|table| table.chars().count()));
    let mut contents = String::new();
    while lengths.iter().sum::<usize>() > SHORT_CHARS {
        // The offsets count these lines too, so they are written until their length stays the same.
        let mut offset = contents.chars().count();
        let entries = sheets.iter().zip(&lengths).map(|(sheet, length)| {
            offset += length;
            let rows = sheet.rows.len().saturating_sub(sheet.titles());
            format!(
                "{}\n",
                page!("documents").fill(
                    "sheet",
                    &[("name", &sheet.name), ("rows", &rows), ("offset", &(offset - length))]
                )
            )
        });
        let next = String::from_iter(entries) + "\n";
        if next == contents {
            break;
        }
        contents = next;
    }
    contents
}
