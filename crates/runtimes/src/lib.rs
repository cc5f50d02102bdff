//! Language runtimes, one folder each: how their frames are named and walked.

mod dotnet;
mod interpreter;
mod java;
mod jitdump;
mod node;
mod perf_map;
mod php;
mod python;
mod ruby;

use std::path::Path;
use std::sync::Arc;

pub use dotnet::{dotnet_variables, dotnet_version, is_dotnet_assembly};
use hotspur_abi::arch::Rule;
use hotspur_binary::{Image, Inspector};
use hotspur_profile::{Function, Language};
use interpreter::Interpreter;
pub use interpreter::source::{LineTable, SourceCode};
pub use interpreter::splice::{CodeOwner, Plumbing, SpliceParts};
pub use interpreter::target::{ReadMemory, TargetReader};
pub use interpreter::{GeneratedCode, InterpreterFile, Support};
pub use jitdump::{JitDump, examples as jitdump_examples, jitdump_pid};
pub use perf_map::{JitName, PerfMap};
use serde::{Deserialize, Serialize};

/// They are asked in this order, and the first that recognises a label or a file gets it.
const RUNTIMES: &[(Language, &dyn Runtime)] = &[
    (Language::Python, &python::Python),
    (Language::Ruby, &ruby::Ruby),
    (Language::Php, &php::Php),
    (Language::Node, &node::NodeJs),
    (Language::DotNet, &dotnet::DotNet),
    (Language::Java, &java::Java),
];

/// A label is what a runtime calls a piece of the code that it generated.
trait Runtime {
    /// The function as its programmer knows it. `None` if the label is not this runtime's.
    fn function(&self, _label: &str) -> Option<Function> {
        None
    }

    /// How to step out of the labelled code, if it is this runtime's and keeps no frame pointer on x86-64. On arm64,
    /// all keep one.
    fn rule(&self, _label: &str) -> Option<Rule> {
        None
    }

    /// `None` unless the file holds this runtime, and its frames can be read from memory. Every file is checked, so
    /// this must be quick.
    fn interpreter(&self, _file: &Inspector) -> Option<InterpreterFile> {
        None
    }
}

/// What an interpreter's file says of it, in a form that a replay can store.
#[derive(Serialize, Deserialize)]
enum RuntimeBuild {
    Python(python::PythonBuild),
    Ruby(ruby::RubyBuild),
    Php(php::PhpBuild),
    Node(node::V8Build),
    Java(java::JavaBuild),
}

impl RuntimeBuild {
    fn interpreter(&self) -> &dyn Interpreter {
        match self {
            Self::Python(build) => build,
            Self::Ruby(build) => build,
            Self::Php(build) => build,
            Self::Node(build) => build,
            Self::Java(build) => build,
        }
    }
}

/// The interpreter in a file, by what the file holds and whatever it is called.
pub fn recognise(image: &Arc<Image>) -> Option<InterpreterFile> {
    let file = Inspector::new(image)?;
    let found = RUNTIMES.iter().find_map(|(_, runtime)| runtime.interpreter(&file))?;
    image.release_pages();
    (!image.is_damaged()).then_some(found)
}

/// A guess from the file's name, used only to open it early. [`recognise`] decides.
pub fn is_named_like_an_interpreter(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    ["python", "ruby", "php", "jvm", "node"]
        .iter()
        .any(|usual| name.strip_prefix("lib").unwrap_or(name).starts_with(usual))
}

/// With the language, if the label proves one.
fn function(label: &str) -> (Option<Language>, Function) {
    let known = RUNTIMES.iter().find_map(|(language, runtime)| Some((Some(*language), runtime.function(label)?)));
    known.unwrap_or_else(|| (None, Function::named(label)))
}

fn rule(label: &str) -> Option<Rule> {
    RUNTIMES.iter().find_map(|(_, runtime)| runtime.rule(label))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_become_language_level_names() {
        for (label, name, file, line) in [
            ("JS:*parse /app/a.js:12:20", "parse", "/app/a.js", 12),
            ("JS:+'parse file:///app/a.js:12:20", "parse", "/app/a.js", 12),
            ("JS:o+parse /app/a.js:12:20", "parse", "/app/a.js", 12),
            ("JS:o*'open /app/a.js:12:20", "open", "/app/a.js", 12),
            ("JS:o* /app/a.js:1:1", "(anonymous a.js:1)", "/app/a.js", 1),
            ("JS:+o /app/a.js:12:20", "o", "/app/a.js", 12),
            ("JS:open /app/a.js:12:20", "open", "/app/a.js", 12),
            ("LazyCompile:~parse /app/a.js:12", "parse", "/app/a.js", 12),
            ("JS:^get size /my app/a.js:3:1", "get size", "/my app/a.js", 3),
            ("JS:~ node:internal/main:1:1", "(anonymous main:1)", "node:internal/main", 1),
            ("JS:*spin [eval]:1:14", "spin", "[eval]", 1),
            ("Builtin:ArrayMap", "Builtin:ArrayMap", "", 0),
            ("py::Parser.parse:/app/a:b.py", "Parser.parse", "/app/a:b.py", 0),
            ("long app.Parser.parse(java.lang.String, int)", "app.Parser.parse", "", 0),
            ("StubRoutines (1)", "StubRoutines (1)", "", 0),
        ] {
            let (_, function) = function(label);
            assert_eq!((&*function.name, &*function.file, function.start_line), (name, file, line));
        }
    }
}
