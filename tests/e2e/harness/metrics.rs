//! One scrape of `/metrics`.

#[derive(Debug)]
pub struct Metrics {
    pub text: String,
}

impl Metrics {
    /// The values of the series that have this name and at least these labels.
    pub fn values(&self, name: &str, labels: &[(&str, &str)]) -> Vec<f64> {
        let has = |series: &str, (label, value): &(&str, &str)| {
            ["{", ","].iter().any(|before| series.contains(&format!("{before}{label}={value:?}")))
        };
        let lines = self.text.lines().filter_map(|line| line.rsplit_once(' '));
        lines
            .filter(|(series, _)| series.split('{').next() == Some(name))
            .filter(|(series, _)| labels.iter().all(|label| has(series, label)))
            .map(|(_, value)| value.parse().unwrap())
            .collect()
    }

    /// The sum of [`Self::values`]: zero if there is no such series.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.values(name, labels).iter().sum()
    }
}
