//! V8's built-ins in a stripped file, such as Debian's `libnode.so`. Without their bounds they cannot be unwound.
//!
//! V8 has one table of their names and one of their places, and exports small functions that lead to both.

use std::borrow::Cow;

use super::symbol_table::Symbol;
use crate::{Image, Inspector, ReferenceKind};

/// With this, a name is the same as in a symbol table.
pub const PREFIX: &str = "Builtins_";

const CODE_GETTER: &str = "_ZN2v88internal23DefaultEmbeddedBlobCodeEv";
const PLACES_GETTER: &str = "_ZN2v88internal23DefaultEmbeddedBlobDataEv";
const NAME_GETTER: &str = "_ZN2v88internal8Builtins4nameENS0_7BuiltinE";
const FIRST_NAME: &str = "DeoptimizationEntry_Eager";
/// An entry in the table of names starts with the pointer.
const WORDS_PER_NAME: usize = 3;
/// Three hashes come before the places.
const PLACES_OFFSET: u64 = 24;
/// A place starts with an offset in the code and a length. Node.js 20 has the larger one.
const PLACE_BYTES: [usize; 2] = [12, 32];
/// A smaller operand is a plain number.
const LOWEST_VARIABLE: u64 = 256;
const MAX_PADDING: u64 = 64;
/// V8 has under 3,000.
const MAX_BUILTINS: usize = 8192;
const MAX_NAME_BYTES: usize = 256;

/// In the order of their addresses, and without gaps.
pub struct BuiltinTable(Box<[BuiltinSpan]>);

struct BuiltinSpan {
    start: u64,
    end: u64,
    /// The address of its text.
    name: u64,
}

impl BuiltinTable {
    pub fn of_stripped(file: &Inspector) -> Option<Self> {
        (!file.image.has_section(".symtab")).then_some(())?;
        let (code, places) = (variable_of(file, CODE_GETTER)?, variable_of(file, PLACES_GETTER)?);
        let pointers = file.pointers(variable_of(file, NAME_GETTER)?, WORDS_PER_NAME * MAX_BUILTINS);
        (name_at(file.image, *pointers.first()?)? == FIRST_NAME).then_some(())?;
        let places = file.image.bytes_at(places.checked_add(PLACES_OFFSET)?)?;
        PLACE_BYTES.into_iter().find_map(|place_bytes| {
            let entries = pointers.iter().step_by(WORDS_PER_NAME).zip(places.chunks_exact(place_bytes));
            // Nothing says how many there are, but what follows the tables is no entry.
            let spans = entries.map_while(|(&name, place)| {
                let number = |index: usize| u64::from(u32::from_le_bytes(place.as_chunks().0[index]));
                let start = code.checked_add(number(0))?;
                name_at(file.image, name).and(Some(BuiltinSpan { start, end: start.checked_add(number(1))?, name }))
            });
            Self::if_adjacent(code, spans.collect())
        })
    }

    /// Places that follow each other from the code's start prove that the tables were understood.
    fn if_adjacent(code: u64, mut spans: Vec<BuiltinSpan>) -> Option<Self> {
        spans.sort_unstable_by_key(|span| span.start);
        for index in 1..spans.len() {
            let start = spans[index].start;
            let before = &mut spans[index - 1];
            (before.end > before.start && start.checked_sub(before.end)? <= MAX_PADDING).then_some(())?;
            before.end = start;
        }
        (spans.len() > 1 && spans[0].start == code).then(|| Self(spans.into()))
    }

    pub fn find(&self, image: &Image, address: u64) -> Option<Symbol<'static>> {
        let span = self.0.get(self.0.partition_point(|span| span.end <= address)).filter(|it| it.start <= address)?;
        let name = Cow::Owned(format!("{PREFIX}{}", name_at(image, span.name)?));
        (!image.is_damaged()).then_some(Symbol { name, range: span.start..span.end })
    }

    pub fn next_start(&self, address: u64) -> Option<u64> {
        Some(self.0.get(self.0.partition_point(|span| span.start <= address))?.start)
    }

    pub fn memory_use(&self) -> usize {
        size_of_val(&*self.0)
    }
}

/// The one variable that a function refers to, either directly or through the global offset table.
fn variable_of(file: &Inspector, function: &str) -> Option<u64> {
    let references = file.references(file.symbol(function)?);
    let target = references.iter().rfind(|it| it.kind == ReferenceKind::Data && it.target >= LOWEST_VARIABLE)?.target;
    let is_slot =
        file.image.section(".got").is_some_and(|got| target.wrapping_sub(got.link_address) < got.data.len() as u64);
    if is_slot { file.pointers(target, 1).pop() } else { Some(target) }
}

fn name_at(image: &Image, address: u64) -> Option<&str> {
    let bytes = image.bytes_at(address)?;
    let len = bytes.iter().take(MAX_NAME_BYTES).position(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')?;
    (len > 0 && bytes[len] == 0).then(|| str::from_utf8(&bytes[..len]).ok())?
}
