//! A cell's value as text. A number keeps all its digits, and of its format only what changes its meaning: leading
//! zeros, a percent sign, a currency or a unit.

use calamine::{Data, ExcelDateTime};

#[derive(Debug, Default)]
pub struct NumberFormat {
    prefix: String,
    /// The fewest digits before the point.
    digits: usize,
    suffix: String,
    percent: bool,
}

impl NumberFormat {
    /// None for a format that only the bare number is a safe reading of, such as a fraction or one in thousands.
    pub fn parse(code: &str) -> Option<Self> {
        let (mut format, mut body, mut rest) = (Self::default(), String::new(), code.chars());
        while let Some(character) = rest.next() {
            let literal: String = match character {
                // The later sections are for negative numbers, zero and text.
                ';' => break,
                '0' | '#' | '?' | ',' | '.' => {
                    // Only a dash or a space may part digits, as in a postcode.
                    std::mem::take(&mut format.suffix)
                        .chars()
                        .all(|it| " -".contains(it))
                        .then_some(())?;
                    body.push(character);
                    continue;
                }
                '_' | '*' => rest.next().map(|_| String::new())?,
                '\\' => rest.next()?.into(),
                '"' => rest.by_ref().take_while(|it| *it != '"').collect(),
                '[' => {
                    let inside: String = rest.by_ref().take_while(|it| *it != ']').collect();
                    (!inside.starts_with(['<', '>', '='])).then_some(())?;
                    inside
                        .strip_prefix('$')
                        .and_then(|it| it.split('-').next())
                        .unwrap_or_default()
                        .into()
                }
                '/' | '@' | '!' | 'A'..='Z' | 'a'..='z' => return None,
                other => {
                    format.percent |= other == '%';
                    other.into()
                }
            };
            if body.is_empty() {
                &mut format.prefix
            } else {
                &mut format.suffix
            }
            .push_str(&literal);
        }
        // The prefix is used for negative numbers too.
        format.prefix.retain(|it| !"+▲△↑".contains(it));
        // As in `"profit "0;"loss "0`, the words of the first section may be untrue of a negative number.
        let negative = rest.as_str().split(';').next().unwrap_or_default();
        let mut letters = format
            .prefix
            .chars()
            .chain(format.suffix.chars())
            .filter(|it| it.is_alphabetic());
        (negative.is_empty() || letters.all(|it| negative.contains(it))).then_some(())?;
        format.digits = body.split('.').next()?.matches('0').count();
        (!body.is_empty() && !body.ends_with(',') && !body.contains(",.")).then_some(format)
    }

    fn show(&self, value: f64) -> String {
        let number = plain(value.abs() * if self.percent { 100.0 } else { 1.0 });
        let zeros = "0".repeat(self.digits.saturating_sub(number.find('.').unwrap_or(number.len())));
        let sign = if value < 0.0 { "-" } else { "" };
        format!(
            "{sign}{}{zeros}{number}{}",
            self.prefix.trim_start(),
            self.suffix.trim_end()
        )
    }
}

pub fn show(value: &Data, format: Option<&NumberFormat>) -> String {
    let number = |value| format.map_or_else(|| plain(value), |format| format.show(value));
    match value {
        Data::Int(value) => number(*value as f64),
        Data::Float(value) => number(*value),
        Data::Bool(value) => if *value { "TRUE" } else { "FALSE" }.into(),
        Data::DateTime(value) => moment(value),
        Data::DateTimeIso(text) => text.trim_end_matches("T00:00:00").replacen('T', " ", 1),
        other => other.to_string(),
    }
}

/// A spreadsheet works to 15 digits. Those after them are noise, as in 0.30000000000000004.
fn plain(value: f64) -> String {
    let text = value.to_string();
    if text.len() <= 15 || value.fract() == 0.0 {
        return text;
    }
    format!("{value:.14e}")
        .parse::<f64>()
        .map_or(text, |rounded| rounded.to_string())
}

fn moment(value: &ExcelDateTime) -> String {
    /// The day after 9999-12-31.
    const END: f64 = 2_958_466.0;
    let days = value.as_f64();
    if value.is_duration() || (0.0..1.0).contains(&days) {
        let (sign, seconds) = (
            if days < 0.0 { "-" } else { "" },
            (days.abs() * 86_400.0).round() as u64,
        );
        return format!(
            "{sign}{:02}:{:02}:{:02}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        );
    }
    if !(0.0..END).contains(&days) {
        return plain(days);
    }
    match value.to_ymd_hms_milli() {
        (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
        (year, month, day, hour, minute, second, _) => {
            format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
        }
    }
}
