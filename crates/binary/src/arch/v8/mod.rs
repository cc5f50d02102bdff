//! Rules for V8's built-ins and bytecode handlers, which have no unwind information.
//!
//! Many make no frame, or make one only on their slow paths, and the frame pointer would then skip their caller. So each
//! is followed from its entry along its jumps, to learn where the return address is at every instruction.

mod flow;

pub use flow::{BuiltinCode, shapes};
use hotspur_abi::arch::Rule;

use crate::names::v8_builtins::PREFIX;
use crate::unwind::Canvas;
use crate::{Image, Symbols};

/// The largest has about a quarter of this.
const MAX_BYTES: usize = 256 << 10;
/// These replace whole frames, or are jumped to with a half-made one.
const REBUILDS_FRAMES: &[&str] =
    &["DeoptimizationEntry", "ContinueTo", "InterpreterEnterAt", "RestartFrame", "BaselineOutOfLinePrologueDeopt"];
/// Shorter gaps are taken for padding between functions. Seeking a symbol for each would cost more than all else here.
const SHORTEST_BUILTINS: u64 = 32;

/// `paint_one` gets a built-in's name without its prefix, its code and its address.
pub fn paint(image: &Image, symbols: &Symbols, canvas: &mut Canvas, paint_one: fn(&str, &[u8], u64, &mut Canvas)) {
    let mut address = canvas.addresses.start;
    while let Some(gap) = canvas.gap_from(address) {
        let is_enclosed = gap.start > address && gap.end < canvas.addresses.end;
        if is_enclosed && gap.end - gap.start < SHORTEST_BUILTINS {
            address = gap.end;
            continue;
        }
        let Some(function) = symbols.symbol_at(gap.start) else {
            address = symbols.next_symbol(gap.start).unwrap_or(u64::MAX);
            continue;
        };
        let range = function.range.clone();
        if let Some(name) = function.name.strip_prefix(PREFIX) {
            let code = image.bytes_at(range.start).and_then(|code| code.get(..(range.end - range.start) as usize));
            if let Some(code) = code.filter(|code| code.len() <= MAX_BYTES)
                && !REBUILDS_FRAMES.iter().any(|prefix| name.starts_with(prefix))
            {
                paint_one(name, code, range.start, canvas);
            }
            // Built-ins pop their callers' arguments, so rules must not be derived for them as for ordinary code.
            canvas.fill_in(range.clone(), Rule::Unsupported.pack());
        }
        address = range.end.max(gap.start + 1);
    }
}
