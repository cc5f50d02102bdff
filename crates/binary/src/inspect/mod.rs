//! Looks into a program's code and data, as recognising a language runtime takes. It works on stripped files.
//!
//! All addresses here are link-time addresses.

mod exports;
mod pointers;

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use hotspur_abi::arch::{PackedRule, Processor};
use hotspur_abi::interpreters::PointerPath;
use object::elf::SHT_SYMTAB;
pub use pointers::StaticData;

use crate::elf::image::string_at;
use crate::names::symbol_table::RawTable;
use crate::names::v8_builtins::BuiltinTable;
use crate::unwind::Cfi;
use crate::{Architecture, Image};

/// An interpreter's loop takes a tenth of this.
const MAX_FUNCTION_BYTES: u64 = 1 << 20;
/// The most jump targets outside a function that are examined. Each takes reading unwind information.
const MAX_DESTINATIONS: usize = 256;

/// An address that an instruction names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CodeReference {
    /// Of the instruction.
    pub at: u64,
    pub target: u64,
    pub kind: ReferenceKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReferenceKind {
    Call,
    Jump,
    /// It may also be a plain number.
    Data,
}

pub struct Inspector<'a> {
    pub image: &'a Arc<Image>,
    architecture: &'static dyn Architecture,
    cfi: OnceCell<Option<Cfi>>,
    searches_all_symbols: bool,
}

impl<'a> Inspector<'a> {
    /// `None` for a file whose code we cannot walk.
    pub fn new(image: &'a Arc<Image>) -> Option<Self> {
        let architecture = image.architecture().filter(|architecture| architecture.can_unwind(image))?;
        Some(Self { image, architecture, cfi: OnceCell::new(), searches_all_symbols: false })
    }

    pub fn processor(&self) -> Processor {
        self.architecture.processor()
    }

    /// One that also finds the symbols that are not exported, at the cost of reading them all.
    pub fn with_all_symbols(&self) -> Self {
        Self { cfi: OnceCell::new(), searches_all_symbols: true, ..*self }
    }

    /// A function or a variable that the file defines.
    pub fn symbol(&self, name: &str) -> Option<Range<u64>> {
        let among_all = || {
            let section = self.image.section_entries().iter().find(|section| section.kind == SHT_SYMTAB)?;
            let table = RawTable::new(self.image, section)?;
            table.iter().find(|symbol| symbol.is_defined && table.is_called(symbol.name, name))
        };
        let symbol = exports::find(self.image, name).or_else(|| self.searches_all_symbols.then(among_all)?)?;
        Some(symbol.start..symbol.start.checked_add(symbol.len)?)
    }

    /// Whether it was built for the GNU C library.
    pub fn needs_glibc(&self) -> bool {
        let names = self.image.section(".dynstr");
        names.is_some_and(|names| names.data.split(|byte| *byte == 0).any(|name| name.starts_with(b"GLIBC_")))
    }

    /// The C string at an address, if it is text.
    pub fn text(&self, address: u64) -> Option<&'a str> {
        str::from_utf8(string_at(self.image.bytes_at(address)?, 0)).ok()
    }

    fn cfi(&self) -> Option<&Cfi> {
        self.cfi.get_or_init(|| Cfi::eh_frame(self.image)).as_ref()
    }

    /// The function around an address, or that part of it, by the unwind information.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.cfi()?.function_at(address)
    }

    pub fn rule_at(&self, address: u64) -> Option<PackedRule> {
        Some(self.cfi()?.rule_at(self.architecture, address))
    }

    /// In the order of the instructions.
    pub fn references(&self, function: Range<u64>) -> Vec<CodeReference> {
        let len = function.end.saturating_sub(function.start).min(MAX_FUNCTION_BYTES) as usize;
        let code = self.image.bytes_at(function.start).unwrap_or_default();
        self.architecture.references(&code[..len.min(code.len())], function.start)
    }

    /// A function, and the parts that the compiler moved out of it since they seldom run.
    pub fn with_parts(&self, function: Range<u64>) -> Vec<Range<u64>> {
        let (mut parts, mut others, mut looks_left) = (vec![function.clone()], Vec::new(), MAX_DESTINATIONS);
        for CodeReference { target, kind, .. } in self.references(function) {
            let is_known = parts.iter().any(|part| part.contains(&target)) || others.contains(&target);
            if kind != ReferenceKind::Jump || is_known || looks_left == 0 {
                continue;
            }
            looks_left -= 1;
            // Where the stack is as a call would leave it, the jump is a tail call to another function, and not to a
            // part.
            match self.function_at(target).filter(|_| self.rule_at(target) != Some(self.processor().frameless())) {
                Some(part) => parts.push(part),
                None => others.push(target),
            }
        }
        parts
    }

    /// The chain of loads that gives a function's result, if it only follows pointers.
    pub fn returned_value(&self, function: u64) -> Option<PointerPath> {
        self.architecture.returned_value(self.image, function)
    }

    /// Up to `count` words from an address on, with their pointers as the loader would set them.
    pub fn pointers(&self, address: u64, count: usize) -> Vec<u64> {
        pointers::words_at(self.image, self.architecture, address, count)
    }

    /// Whether the bounds of V8's built-ins are known, by their symbols or by V8's own tables.
    pub fn has_v8_builtins(&self) -> bool {
        self.with_all_symbols().symbol("Builtins_InterpreterEntryTrampoline").is_some()
            || BuiltinTable::of_stripped(self).is_some()
    }

    pub fn static_data(&self) -> Option<StaticData<'a>> {
        StaticData::new(self.image, self.architecture)
    }
}
