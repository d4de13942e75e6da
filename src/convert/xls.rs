//! The number formats of an `.xls`, which calamine reads only to find dates. Without them a code kept as a number
//! would lose its leading zeros. The records are those of [MS-XLS].

use std::{
    collections::HashMap,
    io::{Cursor, Read},
};

use super::{numbers::NumberFormat, sheets::Place};

const FORMULA: u16 = 0x0006;
const EOF: u16 = 0x000a;
const BOUND_SHEET: u16 = 0x0085;
const MUL_RK: u16 = 0x00bd;
const XF: u16 = 0x00e0;
const NUMBER: u16 = 0x0203;
const RK: u16 = 0x027e;
const FORMAT: u16 = 0x041e;

#[derive(Default)]
pub struct Formats {
    styles: Vec<Option<NumberFormat>>,
    /// For each sheet, the style of each number.
    sheets: Vec<HashMap<Place, u16>>,
}

impl Formats {
    /// None for a workbook older than Excel 97.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let mut stream = Vec::new();
        let mut file = cfb::CompoundFile::open(Cursor::new(bytes)).ok()?;
        file.open_stream("Workbook").ok()?.read_to_end(&mut stream).ok()?;
        let (mut formats, mut codes) = (Self::default(), HashMap::from([(9, "0%".into()), (10, "0.00%".into())]));
        for (kind, body) in records(&stream) {
            match kind {
                FORMAT => drop(codes.insert(word(body, 0)?, string(body.get(4..)?))),
                XF => formats
                    .styles
                    .push(codes.get(&word(body, 2)?).and_then(|code| NumberFormat::parse(code))),
                BOUND_SHEET => {
                    let start = u32::from_le_bytes(*body.first_chunk()?);
                    formats.sheets.push(styles_in(stream.get(start as usize..)?)?);
                }
                _ => {}
            }
        }
        Some(formats)
    }

    pub fn of(&self, sheet: usize, place: Place) -> Option<&NumberFormat> {
        self.styles
            .get(usize::from(*self.sheets.get(sheet)?.get(&place)?))?
            .as_ref()
    }
}

fn styles_in(sheet: &[u8]) -> Option<HashMap<Place, u16>> {
    let mut styles = HashMap::new();
    for (kind, body) in records(sheet) {
        let cells = match kind {
            NUMBER | RK | FORMULA => 1,
            MUL_RK => body.len().saturating_sub(6) / 6,
            _ => continue,
        };
        for cell in 0..cells {
            let place = (word(body, 0)?.into(), u32::from(word(body, 2)?) + cell as u32);
            styles.insert(place, word(body, 4 + 6 * cell)?);
        }
    }
    Some(styles)
}

/// The kind and body of each record, to the end of the part that `rest` starts in.
fn records(mut rest: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let (kind, length) = (word(rest, 0).filter(|kind| *kind != EOF)?, word(rest, 2)?);
        let (body, after) = rest[4..].split_at_checked(length.into())?;
        rest = after;
        Some((kind, body))
    })
}

fn word(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// A flag, then characters of one or two bytes.
fn string(bytes: &[u8]) -> String {
    match bytes {
        [0, narrow @ ..] => narrow.iter().copied().map(char::from).collect(),
        [_, wide @ ..] => encoding_rs::UTF_16LE.decode_without_bom_handling(wide).0.into(),
        [] => String::new(),
    }
}
