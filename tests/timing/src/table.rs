//! Prints the outcomes as a Markdown table, row by row.

use crate::experiment::{Outcome, Verdict};

const HEADINGS: [&str; 7] =
    ["samples", "median", "abs(t)", "resolution", "planted", "its abs(t)", "verdict"];

pub struct Table {
    name_width: usize,
    nanoseconds_per_tick: f64,
}

impl Table {
    /// Prints the heading.
    pub fn start(name_width: usize, nanoseconds_per_tick: f64) -> Self {
        let table = Self { name_width, nanoseconds_per_tick };
        table.line("row", HEADINGS.map(String::from));
        println!("|---|{}", "---:|".repeat(HEADINGS.len()));
        table
    }

    pub fn row(&self, name: &str, outcome: &Outcome) {
        let verdict = match outcome.verdict {
            Verdict::Passed => "ok",
            Verdict::Cleared => "ok, 2nd try",
            Verdict::Leaks => "LEAK",
            Verdict::Inconclusive => "INCONCLUSIVE",
        };
        let cells = [
            format!("{} x {}", outcome.samples, outcome.parts),
            self.time(outcome.median),
            format!("{:.1}", outcome.t),
            outcome.resolution.map_or("none".into(), |ticks| self.time(ticks)),
            self.time(outcome.planted),
            format!("{:.1}", outcome.control_t),
            verdict.into(),
        ];
        self.line(name, cells);
    }

    fn time(&self, ticks: i64) -> String {
        match ticks as f64 * self.nanoseconds_per_tick {
            time if time < 999.5 => format!("{time:.0} ns"),
            time if time < 1e5 => format!("{:.1} µs", time / 1e3),
            time => format!("{:.0} µs", time / 1e3),
        }
    }

    fn line(&self, name: &str, cells: [String; HEADINGS.len()]) {
        let cells = cells.map(|cell| format!("{cell:>10}")).join(" | ");
        println!("| {name:width$} | {cells} |", width = self.name_width);
    }
}
