//! Unwind rules from the instructions themselves, by following where the stack pointer and the return address go.

mod callee;
mod solver;
mod state;

use std::ops::Range;

use hotspur_abi::arch::Rule;

pub use self::callee::{ArmCallees, call_reach, starts_function};
use self::solver::ArmSolver;
use super::instruction::{ArmOp, INSTRUCTION_BYTES, Xreg, decode_from};
use crate::arch::DerivedRules;
use crate::arch::callees::named_entries;
use crate::{Image, Symbols};

/// Code is analysed in cells of this size, so that an address gets the same rule whichever range was asked for.
const CELL_BYTES: u64 = 64 << 10;
/// So much is read on each side of a cell, for the functions that cross its bounds.
const CONTEXT_BYTES: u64 = 32 << 10;
/// A function that uses the stack at all starts to do so within this many instructions.
const MAX_LEAF_OPERATIONS: usize = 256;

fn operations(image: &Image, code: Range<u64>) -> impl Iterator<Item = ArmOp> {
    decode_from(image, code.start).take_while(move |(address, _)| *address < code.end).map(|(_, op)| op)
}

pub fn is_padding(image: &Image, code: Range<u64>) -> bool {
    operations(image, code).all(|op| matches!(op, ArmOp::Nop | ArmOp::Trap))
}

/// Whether any of its instructions changes the stack pointer, or is a call and so overwrites the return address.
pub fn moves_stack(image: &Image, code: Range<u64>) -> bool {
    operations(image, code).take(MAX_LEAF_OPERATIONS).any(|op| op.is_call() || op.writes() & Xreg::SP.bit() != 0)
}

/// The rules of the cell with `address`. `stretch` is all the code there that lacks unwind information.
pub fn derive(image: &Image, symbols: &Symbols, address: u64, stretch: &Range<u64>) -> DerivedRules {
    let cell = address - address % CELL_BYTES;
    let around = |margin| {
        let start = stretch.start.max(cell.saturating_sub(margin));
        start - start % INSTRUCTION_BYTES..stretch.end.min(cell.saturating_add(CELL_BYTES + margin))
    };
    let (own, piece) = (around(0), around(CONTEXT_BYTES));
    let code = Vec::from_iter(operations(image, piece.clone()));
    let rules = ArmSolver::solve(image, symbols, piece.start, &code, &named_entries(symbols, &piece));
    let rules = rules.into_iter().chain(std::iter::repeat(Rule::Missing.pack()));
    let (skipped, len) = (own.start - piece.start, own.end.saturating_sub(own.start));
    let own_rules = rules.skip((skipped / INSTRUCTION_BYTES) as usize).take(len.div_ceil(INSTRUCTION_BYTES) as usize);
    DerivedRules::new(own.start, INSTRUCTION_BYTES, &Vec::from_iter(own_rules))
}
