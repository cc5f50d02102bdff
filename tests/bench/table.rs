//! Figures from several rounds, printed as a Markdown table of medians.

pub struct ResultTable {
    title: String,
    /// A row's name, a column's, and one round's figure.
    figures: Vec<(String, &'static str, f64)>,
}

impl ResultTable {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), figures: Vec::new() }
    }

    pub fn add(&mut self, row: &str, figures: &[(&'static str, f64)]) {
        eprintln!("{row}: {figures:.3?}");
        self.figures.extend(figures.iter().map(|&(column, figure)| (row.into(), column, figure)));
    }

    pub fn median(&self, row: &str, column: &str) -> f64 {
        self.cell(row, column).unwrap()
    }

    fn cell(&self, row: &str, column: &str) -> Option<f64> {
        let in_cell = self.figures.iter().filter(|figure| figure.0 == row && figure.1 == column);
        let mut rounds: Vec<f64> = in_cell.map(|figure| figure.2).collect();
        rounds.sort_by(f64::total_cmp);
        Some(rounds.get(rounds.len() / 2)?.midpoint(rounds[(rounds.len() - 1) / 2]))
    }

    pub fn print(&self) {
        let rows = distinct(self.figures.iter().map(|figure| figure.0.as_str()));
        let columns = distinct(self.figures.iter().map(|figure| figure.1));
        println!("\n## {}\n\n| | {} |\n|---|{}", self.title, columns.join(" | "), "---|".repeat(columns.len()));
        for row in rows {
            let cells = columns.iter().map(|column| self.cell(row, column).map(three_digits).unwrap_or_default());
            println!("| {row} | {} |", cells.collect::<Vec<_>>().join(" | "));
        }
        println!();
    }
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = std::collections::HashSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}

fn three_digits(figure: f64) -> String {
    let decimals = if figure == 0.0 { 0.0 } else { 2.0 - figure.abs().log10().floor() };
    format!("{figure:.*}", decimals.clamp(0.0, 4.0) as usize)
}

pub enum CostTarget {
    AtMost(f64),
    AtLeast(f64),
}

/// Prints a figure beside its target. A miss is a finding, not a failure.
pub fn judge(what: &str, figure: f64, target: CostTarget) {
    let (bound, limit, is_met) = match target {
        CostTarget::AtMost(limit) => ("most", limit, figure <= limit),
        CostTarget::AtLeast(limit) => ("least", limit, figure >= limit),
    };
    println!("- {what}: {} (at {bound} {limit}: {})", three_digits(figure), if is_met { "met" } else { "MISSED" });
}
