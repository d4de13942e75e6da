//! Data laid out for people.

use jiff::tz::TimeZone;
use unicode_width::UnicodeWidthStr;

use crate::{
    domain::{Timestamp, text::count},
    gateway::usage::SpendView,
};

/// Columns under a header.
pub fn table<const N: usize>(header: &[&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let flat = |row: [String; N]| row.map(|cell| cell.replace(['\n', '\t'], " "));
    let rows: Vec<[String; N]> = std::iter::once(header.map(Into::into))
        .chain(rows.into_iter().map(flat))
        .collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.width())));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

/// Labelled values, one below the other. Empty ones are left out.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let fields: Vec<_> = fields.into_iter().filter(|(_, value)| !value.is_empty()).collect();
    let width = fields.iter().map(|(label, _)| label.width() + 2).max().unwrap_or(0);
    let indent = format!("\n{:width$}", "");
    fields
        .iter()
        .map(|(label, value)| {
            format!(
                "{label:width$}{}\n",
                joined(value.trim_end().lines().map(str::trim_end), &indent)
            )
        })
        .collect()
}

pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(separator)
}

/// In this machine's time zone.
pub fn time(at: Timestamp) -> String {
    TimeZone::system()
        .to_datetime(at)
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string()
}

pub fn spend(usage: &SpendView) -> String {
    format!(
        "{}, {} tokens, cost {}",
        count(usage.calls as usize, "model call"),
        usage.tokens,
        usage.cost()
    )
}

/// A state or kind as the API spells it.
pub fn word(value: &impl serde::Serialize) -> String {
    serde_json::to_value(value)
        .ok()
        .and_then(|word| word.as_str().map(Into::into))
        .unwrap_or_default()
}
