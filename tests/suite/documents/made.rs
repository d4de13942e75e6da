//! Documents of any length.

use std::io::{Cursor, Write};

use zip::{ZipWriter, write::SimpleFileOptions};

const MAIN: &str = "http://schemas.openxmlformats.org/spreadsheetml/2006/main";
const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

/// A report of search terms with a date, a text and ten numbers in each row, and a short second sheet.
pub fn workbook(rows: usize) -> Vec<u8> {
    let row = |n: usize| {
        let numbers =
            String::from_iter(('C'..='L').zip(1..).map(|(column, factor)| {
                format!(r#"<c r="{column}{n}"><v>{}</v></c>"#, (n * factor % 9973) as f64 / 4.0)
            }));
        let day = 46_000 + n % 300;
        format!(
            r#"<row r="{n}"><c r="A{n}" s="1"><v>{day}</v></c><c r="B{n}" t="s"><v>{}</v></c>{numbers}</row>"#,
            n - 1
        )
    };
    let terms = String::from_iter((1..=rows).map(|n| format!("<si><t>瑜伽垫 {n}</t></si>")));
    with_cells(&String::from_iter((1..=rows).map(row)), &terms)
}

/// `rows` and `strings` are the XML of the first sheet and of the shared texts.
pub fn with_cells(rows: &str, strings: &str) -> Vec<u8> {
    let sheet = |rows: &str| format!(r#"<worksheet xmlns="{MAIN}"><sheetData>{rows}</sheetData></worksheet>"#);
    let relations = |targets: &[(&str, &str)]| {
        let each = targets.iter().zip(1..).map(|((kind, target), id)| {
            format!(r#"<Relationship Id="r{id}" Type="{RELATIONS}/{kind}" Target="{target}"/>"#)
        });
        let space = "http://schemas.openxmlformats.org/package/2006/relationships";
        format!(
            r#"<Relationships xmlns="{space}">{}</Relationships>"#,
            String::from_iter(each)
        )
    };
    let sheets = r#"<sheet name="Terms" sheetId="1" r:id="r1"/><sheet name="Totals" sheetId="2" r:id="r2"/>"#;
    let styles = r#"<cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs>"#;
    let inner = [
        ("worksheet", "worksheets/1.xml"),
        ("worksheet", "worksheets/2.xml"),
        ("styles", "styles.xml"),
        ("sharedStrings", "sharedStrings.xml"),
    ];
    let mut file = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in [
        ("_rels/.rels", relations(&[("officeDocument", "xl/workbook.xml")])),
        ("xl/_rels/workbook.xml.rels", relations(&inner)),
        (
            "xl/workbook.xml",
            format!(r#"<workbook xmlns="{MAIN}" xmlns:r="{RELATIONS}"><sheets>{sheets}</sheets></workbook>"#),
        ),
        (
            "xl/styles.xml",
            format!(r#"<styleSheet xmlns="{MAIN}">{styles}</styleSheet>"#),
        ),
        (
            "xl/sharedStrings.xml",
            format!(r#"<sst xmlns="{MAIN}">{strings}</sst>"#),
        ),
        ("xl/worksheets/1.xml", sheet(rows)),
        (
            "xl/worksheets/2.xml",
            sheet(r#"<row r="1"><c r="A1"><v>1</v></c></row>"#),
        ),
    ] {
        file.start_file(name, SimpleFileOptions::default()).unwrap();
        file.write_all(content.as_bytes()).unwrap();
    }
    file.finish().unwrap().into_inner()
}

/// Pages of 45 lines of text.
pub fn pdf(pages: usize) -> Vec<u8> {
    let kids = String::from_iter((0..pages).map(|page| format!("{} 0 R ", 4 + 2 * page)));
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        format!("<</Type/Pages/Count {pages}/Kids[{kids}]/MediaBox[0 0 595 842]>>"),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>".to_owned(),
    ];
    for page in 1..=pages {
        let line = |line| {
            format!("(In part {page}, clause {line} says that goods are sent within three working days.) Tj T*\n")
        };
        let text = format!(
            "BT /F 11 Tf 15 TL 72 770 Td\n{}ET",
            String::from_iter((1..=45).map(line))
        );
        objects.push(format!(
            "<</Type/Page/Parent 2 0 R/Resources<</Font<</F 3 0 R>>>>/Contents {} 0 R>>",
            3 + 2 * page
        ));
        objects.push(format!("<</Length {}>>\nstream\n{text}\nendstream", text.len()));
    }
    let (mut file, mut table) = (String::from("%PDF-1.4\n"), String::from("0000000000 65535 f \n"));
    for (object, number) in objects.iter().zip(1..) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let (size, start) = (objects.len() + 1, file.len());
    format!("{file}xref\n0 {size}\n{table}trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{start}\n%%EOF\n").into()
}
