//! One scrape of `/metrics`. Asking for a series that it lacks fails the test, so a misspelt name cannot pass for 0.

#[derive(Debug)]
pub struct Scrape {
    pub text: String,
}

impl Scrape {
    /// The values of the series that have this name and at least these labels. There must be one.
    #[track_caller]
    pub fn values(&self, name: &str, labels: &[(&str, &str)]) -> Vec<f64> {
        let values = Vec::from_iter(self.matching(name, labels));
        assert!(!values.is_empty(), "there is no series {name} with {labels:?} in:\n{}", self.text);
        values
    }

    #[track_caller]
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.values(name, labels).iter().sum()
    }

    /// For series that come and go, such as a service's or a function's.
    pub fn sum_if_any(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        self.matching(name, labels).reduce(|sum, value| sum + value)
    }

    fn matching(&self, name: &str, labels: &[(&str, &str)]) -> impl Iterator<Item = f64> {
        let has = |series: &str, (label, value): &(&str, &str)| {
            ["{", ","].iter().any(|before| series.contains(&format!("{before}{label}={value:?}")))
        };
        let lines = self.text.lines().filter_map(|line| line.rsplit_once(' '));
        lines
            .filter(move |(series, _)| series.split('{').next() == Some(name))
            .filter(move |(series, _)| labels.iter().all(|label| has(series, label)))
            .map(|(_, value)| value.parse().unwrap())
    }
}
