//! Language runtimes, one folder each: how their frames are named and walked.

mod java;
mod node;
mod perf_map;
mod python;

use hotspur_abi::arch::Rule;
use hotspur_profile::Function;
pub use perf_map::PerfMap;

/// The first that knows a label is the one that wrote it.
const RUNTIMES: &[&dyn Runtime] = &[&python::Python, &node::NodeJs, &java::Java];

/// A label is what a runtime calls a piece of the code that it generated.
trait Runtime {
    /// The function as its programmer knows it. `None` if the label is not this runtime's.
    fn function(&self, label: &str) -> Option<Function>;

    /// How to step out of the labelled code, if it is this runtime's and keeps no frame pointer.
    fn rule(&self, _label: &str) -> Option<Rule> {
        None
    }
}

fn function(label: &str) -> Function {
    RUNTIMES.iter().find_map(|runtime| runtime.function(label)).unwrap_or_else(|| Function::named(label))
}

fn rule(label: &str) -> Option<Rule> {
    RUNTIMES.iter().find_map(|runtime| runtime.rule(label))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_become_language_level_names() {
        for (label, name, file, line) in [
            ("JS:*parse /app/a.js:12:20", "parse", "/app/a.js", 12),
            ("JS:+'parse file:///app/a.js:12:20", "parse", "/app/a.js", 12),
            ("LazyCompile:~parse /app/a.js:12", "parse", "/app/a.js", 12),
            ("JS:^get size /my app/a.js:3:1", "get size", "/my app/a.js", 3),
            ("JS:~ node:internal/main:1:1", "(anonymous main:1)", "node:internal/main", 1),
            ("JS:*spin [eval]:1:14", "spin", "[eval]", 1),
            ("Builtin:ArrayMap", "Builtin:ArrayMap", "", 0),
            ("py::Parser.parse:/app/a:b.py", "Parser.parse", "/app/a:b.py", 0),
            ("long app.Parser.parse(java.lang.String, int)", "app.Parser.parse", "", 0),
            ("StubRoutines (1)", "StubRoutines (1)", "", 0),
        ] {
            let function = function(label);
            assert_eq!((&*function.name, &*function.file, function.start_line), (name, file, line));
        }
    }
}
