//! What a source of names says about one function at an address, and its way into a profile.

use std::borrow::Cow;
use std::sync::Arc;

use hotspur_profile::{Function, Line};
use rustc_hash::FxHashSet;

#[derive(Debug, Default)]
pub struct SourceFrame<'data> {
    /// As the linker knows it.
    pub name: Cow<'data, str>,
    pub file: Cow<'data, str>,
    pub line: u32,
    pub start_line: u32,
}

/// Lets all addresses in a function share one copy of its names.
#[derive(Default)]
pub struct Functions {
    known: FxHashSet<Arc<Function>>,
    purge_at: usize,
}

impl Functions {
    /// `name` is the one to show.
    pub fn line(&mut self, name: String, frame: SourceFrame) -> Line {
        let system_name = if frame.name == name { String::new() } else { frame.name.into_owned() };
        let function = Function {
            system_name,
            file: frame.file.into_owned(),
            start_line: frame.start_line,
            ..Function::named(name)
        };
        Line { function: self.share(function), line: frame.line }
    }

    pub fn share(&mut self, function: Function) -> Arc<Function> {
        if let Some(known) = self.known.get(&function) {
            return known.clone();
        }
        if self.known.len() >= self.purge_at {
            self.known.retain(|function| Arc::strong_count(function) > 1);
            self.purge_at = 2 * self.known.len() + 64;
        }
        let function = Arc::new(function);
        self.known.insert(function.clone());
        function
    }
}
