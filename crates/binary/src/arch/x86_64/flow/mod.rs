//! Unwind rules from the instructions themselves, by following where control and the stack pointer go.

mod callee;
mod graph;
mod linked;
mod operation;
mod piece;
mod solver;
mod state;

use std::ops::Range;

use hotspur_abi::arch::{PackedRule, Rule};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Register};

use self::callee::Callees;
pub use self::callee::call_reach;
use self::graph::{FlowGraph, skip_padding};
use self::linked::LinkedFunction;
use self::operation::{Exit, Operation, OperationReader};
use self::solver::Solver;
use self::state::FlowState;
use crate::arch::DerivedRules;
use crate::arch::callees::named_entries;
use crate::{Image, Symbols};

/// The most instructions of padding between two functions.
const MAX_PADDING_OPERATIONS: usize = 512;
/// A function that uses the stack at all starts to do so within this many bytes.
const MAX_LEAF_BYTES: u64 = 512;
const SHORT_PIECE_BYTES: u64 = 4096;

pub fn is_padding(image: &Image, code: Range<u64>) -> bool {
    skip_padding(code.start, code.end, &mut OperationReader::new(image, MAX_PADDING_OPERATIONS)) >= code.end
}

/// Whether any of its instructions changes the stack pointer, other than a call or a return.
pub fn moves_stack(image: &Image, code: Range<u64>) -> bool {
    let bytes =
        image.bytes_at(code.start).and_then(|rest| rest.get(..(code.end - code.start).min(MAX_LEAF_BYTES) as usize));
    Decoder::new(64, bytes.unwrap_or_default(), DecoderOptions::NONE).into_iter().any(|it| {
        it.op0_register() == Register::RSP || (it.is_stack_instruction() && it.flow_control() == FlowControl::Next)
    })
}

/// The rules of the piece of code around `address`. `stretch` is all the code there that lacks unwind information.
pub fn derive(image: &Image, symbols: &Symbols, address: u64, stretch: &Range<u64>) -> DerivedRules {
    let piece = piece::around(image, address, stretch);
    let mut rules = vec![Rule::Missing.pack(); (piece.end - piece.start) as usize];
    let (mut rest, index) = (piece.clone(), |address: u64| (address - piece.start) as usize);
    let code = |part: &Range<u64>| image.bytes_at(part.start)?.get(..(part.end - part.start) as usize);
    if let Some(LinkedFunction { end, states }) = code(&piece).and_then(|code| linked::read(code, &piece)) {
        let ends = states.iter().skip(1).map(|(start, _)| *start).chain([end]);
        for ((start, state), end) in states.iter().zip(ends) {
            rules[index(*start)..index(end)].fill(state.rule().pack());
        }
        rest.start = end;
    }
    if !is_padding(image, rest.clone()) {
        solve(image, symbols, &rest, &mut rules[index(rest.start)..]);
    }
    let start = piece::first_own_address(&piece, address);
    DerivedRules::new(start, 1, &rules[index(start)..])
}

/// `rules` has one for each byte of the piece.
fn solve(image: &Image, symbols: &Symbols, piece: &Range<u64>, rules: &mut [PackedRule]) {
    let named = named_entries(symbols, piece);
    let is_aligned = piece.start.is_multiple_of(16);
    let first =
        (is_aligned && image.bytes_at(piece.start).is_some_and(piece::starts_with_prologue)).then_some(piece.start);
    let mut callees = Callees::new(image, rules.len());
    // A call that never returns would let the analysis run into the next function. In a short piece that risk is small,
    // and checking every callee would be most of the work.
    let is_in_short_piece =
        |call: &Operation| piece.end - piece.start < SHORT_PIECE_BYTES && piece.contains(&call.address);
    let never_returns = |it: &Operation| matches!(it.exit, Exit::Call(callee) if !is_in_short_piece(it) && callees.never_returns(callee));
    let graph = FlowGraph::new(image, piece.clone(), &named, never_returns);
    let entries = named.iter().copied().chain(first).chain(graph.after_fill.iter().copied());
    let entries = Vec::from_iter(entries.filter_map(|entry| graph.find(entry)));

    let solved = graph.nodes.iter().map(|node| node.operation).zip(Solver::solve(&graph, callees, &entries));
    let own = Vec::from_iter(solved.filter(|(it, _)| piece.contains(&it.address)).map(|(it, state)| {
        ((it.address - piece.start) as usize, usize::from(it.len), state.map_or(Rule::Missing, FlowState::rule).pack())
    }));
    own.iter().for_each(|(start, len, rule)| rules[*start..].iter_mut().take(*len).for_each(|byte| *byte = *rule));
    // Data among the code is decoded too, and may overlap true instructions. So each instruction's first byte gets its
    // own rule back.
    own.iter().for_each(|(start, _, rule)| rules[*start] = *rule);
}
