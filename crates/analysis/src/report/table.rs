//! Text in aligned columns.

use std::fmt;

use hotspur_text::printable;
use unicode_width::UnicodeWidthStr;

/// A longer cell pushes only its own row out of line.
const WIDEST_COLUMN: usize = 40;

/// Every cell is made printable. A column with nothing below its heading is left out.
pub struct Table {
    /// How many of the first columns hold numbers, and so align to the right.
    numbers: usize,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(numbers: &[&str], texts: &[&str]) -> Self {
        let mut table = Self { numbers: numbers.len(), rows: Vec::new() };
        table.row(numbers.iter().chain(texts));
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.rows.push(cells.into_iter().map(|cell| printable(cell.as_ref())).collect());
    }

    /// A row with nothing but its last cell.
    pub fn note(&mut self, text: &str) {
        self.row(std::iter::repeat_n("", self.rows[0].len() - 1).chain([text]));
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let width = |column: usize| {
            let widest = self.rows[1..].iter().map(|cells| cells[column].width()).max().filter(|width| *width > 0)?;
            Some((column, widest.clamp(self.rows[0][column].width(), WIDEST_COLUMN)))
        };
        let columns: Vec<_> = (0..self.rows[0].len()).filter_map(width).collect();
        for cells in &self.rows {
            let padded = columns.iter().map(|&(column, width)| {
                let (cell, padding) = (&cells[column], " ".repeat(width.saturating_sub(cells[column].width())));
                if column < self.numbers { padding + cell } else { format!("{cell}{padding}") }
            });
            writeln!(out, "{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}

/// Empty for `None`.
pub fn decimal(value: Option<f64>) -> String {
    value.map(|value| format!("{value:.1}")).unwrap_or_default()
}

/// With a sign unless it rounds to zero, and a place for the mark of significance.
pub fn change(change: f64, is_significant: bool) -> String {
    let number = if change.abs() < 0.05 { "0.0".into() } else { format!("{change:+.1}") };
    number + if is_significant { "*" } else { " " }
}

/// Empty for 0.
pub fn count(value: i64) -> String {
    if value == 0 { String::new() } else { value.to_string() }
}

/// Empty if the part is 0.
pub fn share(part: i64, whole: i64) -> String {
    if part == 0 || whole == 0 { String::new() } else { format!("{:.1}%", 100.0 * part as f64 / whole as f64) }
}

/// A file without its folder, and a line; empty if either is unknown.
pub fn source(file: Option<&str>, line: Option<u32>) -> String {
    file.zip(line).map(|(file, line)| format!("{}:{line}", file.rsplit('/').next().unwrap_or(file))).unwrap_or_default()
}

/// Keeps the first `limit` rows, and tells how many it dropped.
pub fn cut<Row>(rows: &mut Vec<Row>, limit: Option<usize>) -> usize {
    rows.drain(limit.unwrap_or(usize::MAX).min(rows.len())..).count()
}

pub fn write_left_out(out: &mut fmt::Formatter, rows: usize) -> fmt::Result {
    if rows > 0 { writeln!(out, "and {rows} more; --limit 0 shows all") } else { Ok(()) }
}
