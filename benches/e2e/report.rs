//! The table of results, in Markdown.

use crate::Size;

pub struct Row {
    what: String,
    value: f64,
    unit: &'static str,
    /// The target as it is shown, and whether it was met.
    target: Option<(String, bool)>,
}

impl Row {
    pub fn new(what: impl Into<String>, value: f64, unit: &'static str) -> Self {
        Self {
            what: what.into(),
            value,
            unit,
            target: None,
        }
    }

    pub fn at_most(self, limit: f64) -> Self {
        Self {
            target: Some((format!("≤ {limit}"), self.value <= limit)),
            ..self
        }
    }

    pub fn at_least(self, limit: f64) -> Self {
        Self {
            target: Some((format!("≥ {limit}"), self.value >= limit)),
            ..self
        }
    }

    /// How much longer a job takes at ten times the size.
    pub fn tenfold(what: &str, usual: f64, large: f64) -> Self {
        Self::new(format!("{what}, against a tenth of the size"), large / usual, "×").at_most(10.0)
    }

    pub fn print(&self, scenario: &str, size: Size) {
        let decimals = match self.value {
            value if value.fract() == 0.0 || value >= 100.0 => 0,
            10.0.. => 1,
            _ => 2,
        };
        let (target, verdict) = match &self.target {
            None => ("", ""),
            Some((target, _)) if size == Size::Quick => (target.as_str(), "n/a"),
            Some((target, met)) => (target.as_str(), if *met { "yes" } else { "NO" }),
        };
        print_line([
            scenario,
            &self.what,
            &format!("{:.decimals$} {}", self.value, self.unit),
            target,
            verdict,
        ]);
    }
}

pub fn print_heading() {
    print_line(["Scenario", "Measure", "Result", "Target", "Met"]);
    print_line(["---"; 5]);
}

fn print_line([scenario, what, value, target, verdict]: [&str; 5]) {
    println!("| {scenario:<12} | {what:<56} | {value:>10} | {target:<7} | {verdict:<3} |");
}
