//! CPython, which from 3.12 can enter each function through a trampoline of its own.

use hotspur_abi::arch::Rule;
use hotspur_profile::Function;

use crate::Runtime;

const PREFIX: &str = "py::";

pub struct Python;

impl Runtime for Python {
    /// `py::Parser.parse:/app/parser.py`
    fn function(&self, label: &str) -> Option<Function> {
        let (name, file) = label.strip_prefix(PREFIX)?.split_once(':').filter(|(name, _)| !name.is_empty())?;
        Some(Function { file: file.into(), ..Function::named(name) })
    }

    /// A trampoline only reserves one word.
    fn rule(&self, label: &str) -> Option<Rule> {
        label.starts_with(PREFIX).then(|| Rule::plain_frame(16))
    }
}
