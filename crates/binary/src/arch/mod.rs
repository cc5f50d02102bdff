//! What differs between processors. Every architecture is always compiled, and a file's `e_machine` chooses one.

mod aarch64;
mod callees;
mod plt;
mod v8;
mod x86_64;

use std::ops::Range;

use gimli::{UnwindExpression, UnwindTableRow};
use hotspur_abi::arch::{PackedRule, Processor};
use hotspur_abi::interpreters::PointerPath;

use crate::go::GoFunction;
use crate::names::symbol_table::Symbol;
use crate::unwind::Canvas;
use crate::{CodeReference, Image, Symbols};

const ARCHITECTURES: &[&dyn Architecture] = &[&x86_64::X86, &aarch64::Aarch64];

pub fn of_machine(machine: u16) -> Option<&'static dyn Architecture> {
    ARCHITECTURES.iter().copied().find(|architecture| architecture.machines().contains(&machine))
}

/// The rules of a method that .NET compiled, each with the offset from which it holds.
pub fn managed_rules(machine: u16, code: &[u8]) -> Vec<(usize, PackedRule)> {
    of_machine(machine).map(|architecture| architecture.managed_rules(code)).unwrap_or_default()
}

/// The rule of code that has no frame.
pub fn frameless_rule(machine: u16) -> Option<PackedRule> {
    Some(of_machine(machine)?.processor().frameless())
}

/// A row of DWARF's call frame information, with what its entry says of all rows.
#[derive(Clone, Copy)]
pub struct CfiRow<'a, 'data> {
    pub row: &'a UnwindTableRow<usize>,
    /// The register whose rule tells where the return address is.
    pub return_column: gimli::Register,
    pub is_signal: bool,
    /// Finds a DWARF expression in its section.
    pub expressions: &'a dyn Fn(&UnwindExpression<usize>) -> Option<&'data [u8]>,
}

/// All addresses here are link-time addresses.
pub trait Architecture: Sync {
    /// Its values of `e_machine`.
    fn machines(&self) -> &'static [u16];
    fn processor(&self) -> Processor;
    /// The type of the relocation that adds the address at which a file was loaded.
    fn relative_relocation(&self) -> u32;

    fn can_unwind(&self, image: &Image) -> bool;
    fn cfi_rule(&self, row: CfiRow) -> PackedRule;
    fn paint_go(&self, function: &GoFunction, canvas: &mut Canvas);
    /// For one of Go's functions that move to another stack for good.
    fn paint_go_departure(&self, function: &GoFunction, canvas: &mut Canvas);
    /// Fills in rules for code that has no unwind information, where its bytes or its name prove one.
    fn paint_undescribed(&self, image: &Image, symbols: &Symbols, canvas: &mut Canvas);
    /// Whether it is only what linkers put between functions.
    fn is_padding(&self, image: &Image, code: Range<u64>) -> bool;
    /// Whether the code changes the stack pointer. If so, unwind information that gives it no frame is wrong.
    fn moves_stack(&self, image: &Image, code: Range<u64>) -> bool;
    /// Derives rules from the instructions around `address`. `stretch` is the code there that has no trustworthy rules.
    fn derive_rules(&self, image: &Image, symbols: &Symbols, address: u64, stretch: &Range<u64>) -> DerivedRules;
    fn call_reach(&self, image: &Image, return_address: u64) -> CallReach;
    fn managed_rules(&self, code: &[u8]) -> Vec<(usize, PackedRule)>;

    /// The PLT stub at an address, as `name@plt`.
    fn plt_stub(&self, image: &Image, address: u64) -> Option<Symbol<'static>>;
    /// Where a function goes if it is nothing but a jump.
    fn jump_target(&self, code: &[u8], address: u64) -> Option<u64>;

    /// `start` and `end` are the block's first and last instruction.
    fn straightness(&self, image: &Image, start: u64, end: u64) -> Straightness;
    /// The instructions from an address to the end of its segment.
    fn disassemble<'a>(&self, image: &'a Image, start: u64) -> Box<dyn Iterator<Item = Disassembled> + 'a>;

    /// What the instructions in `code`, which starts at `address`, refer to.
    fn references(&self, code: &[u8], address: u64) -> Vec<CodeReference>;
    /// The chain of loads that gives the result of a function, if it only follows pointers.
    fn returned_value(&self, image: &Image, function: u64) -> Option<PointerPath>;
}

/// The rules of a piece of code, in the order of their addresses and without gaps.
#[derive(Clone)]
pub struct DerivedRules(pub Box<[(Range<u64>, PackedRule)]>);

impl DerivedRules {
    /// From a rule for every `step` bytes.
    fn new(mut start: u64, step: u64, rules: &[PackedRule]) -> Self {
        let run = |same: &[PackedRule]| {
            let end = start + step * same.len() as u64;
            (std::mem::replace(&mut start, end)..end, same[0])
        };
        Self(rules.chunk_by(PartialEq::eq).map(run).collect())
    }

    pub fn start(&self) -> u64 {
        self.0.first().map_or(0, |(code, _)| code.start)
    }

    pub fn end(&self) -> u64 {
        self.0.last().map_or(0, |(code, _)| code.end)
    }
}

/// Where the call before a return address can lead: its target, and all that this jumps to. It serves to check that a
/// supposed caller could have led to its callee.
#[derive(Clone, Debug, PartialEq)]
pub enum CallReach {
    /// The call, or a jump after it, goes through a pointer.
    Anywhere,
    /// Ranges of code in the same file. There are none if no call ends at the address.
    Within(Box<[Range<u64>]>),
}

/// Whether a block from branch records can really run from its start to its end without a taken branch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Straightness {
    /// With a fingerprint of its operations and the kinds of their operands. Padding, registers, constants and
    /// addresses are left out, since any rebuild changes them.
    Straight(u32),
    /// The end is inside an instruction, or lies past one that always branches.
    Impossible,
    Unreadable,
}

pub struct Disassembled {
    pub link_address: u64,
    pub len: u64,
    pub is_call: bool,
    /// As the GNU assembler writes it.
    pub text: String,
    /// The link-time address to which a direct branch goes.
    pub target: Option<u64>,
}
