//! What holds for called functions on any processor.

use std::ops::Range;

use crate::Symbols;

const MAX_RANGES: usize = 32;

/// Whether it is a function of the C or C++ library that does not return.
pub fn is_last_call(stub: &str) -> bool {
    #[rustfmt::skip]
    const NAMES: [&str; 20] = [
        "abort", "exit", "_exit", "_Exit", "quick_exit", "pthread_exit", "err", "errx", "longjmp", "siglongjmp", "_longjmp",
        "__longjmp_chk", "__assert_fail", "__stack_chk_fail", "__chk_fail", "_Unwind_Resume", "_ZSt9terminatev",
        "__cxa_rethrow", "__cxa_call_unexpected", "__cxa_call_terminate",
    ];
    let name = stub.trim_end_matches("@plt");
    NAMES.contains(&name)
        || name.starts_with("__cxa_throw")
        || name.starts_with("__cxa_bad_")
        || (name.starts_with("_ZSt") && name.contains("__throw_"))
}

/// Joins neighbours, across ever wider gaps until few ranges are left.
pub fn merged(mut ranges: Vec<Range<u64>>) -> Box<[Range<u64>]> {
    ranges.sort_unstable_by_key(|range| range.start);
    for gap_bits in 0..u64::BITS {
        ranges.dedup_by(|later, earlier| {
            let is_near = later.start.saturating_sub(earlier.end) >> gap_bits == 0;
            earlier.end = if is_near { earlier.end.max(later.end) } else { earlier.end };
            is_near
        });
        if ranges.len() <= MAX_RANGES {
            break;
        }
    }
    ranges.into()
}

/// Whether a function with a symbol starts here. Some code that is entered with a frame has a symbol too: a function's
/// cold part, and an instruction that a linker has moved out of line because of an erratum of the Cortex-A53.
pub fn is_named_entry(symbols: &Symbols, address: u64) -> bool {
    let is_part = |name: &str| {
        name.contains(".cold") || ["e843419", "__erratum_", "__CortexA53"].iter().any(|it| name.starts_with(it))
    };
    symbols.symbol_at(address).is_some_and(|symbol| symbol.range.start == address && !is_part(&symbol.name))
}

pub fn named_entries(symbols: &Symbols, piece: &Range<u64>) -> Vec<u64> {
    let starts =
        std::iter::successors(symbols.next_symbol(piece.start.saturating_sub(1)), |last| symbols.next_symbol(*last));
    starts.take_while(|start| *start < piece.end).filter(|start| is_named_entry(symbols, *start)).collect()
}
