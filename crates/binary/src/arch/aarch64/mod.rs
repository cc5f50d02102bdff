//! arm64.

mod cfi_rule;
mod code;
mod flow;
mod go;
mod instruction;
mod managed;
mod reading;
mod roots;
mod stubs;
#[cfg(test)]
mod tests;
mod undescribed;
mod v8_builtins;

use std::ops::Range;

use hotspur_abi::arch::{PackedRule, Processor};
use hotspur_abi::interpreters::PointerPath;
use object::elf;

use super::{Architecture, CallReach, CfiRow, DerivedRules, Disassembled, Straightness};
use crate::go::GoFunction;
use crate::names::symbol_table::Symbol;
use crate::unwind::Canvas;
use crate::{CodeReference, Image, Symbols};

pub struct Aarch64;

impl Architecture for Aarch64 {
    fn machines(&self) -> &'static [u16] {
        &[elf::EM_AARCH64]
    }

    fn processor(&self) -> Processor {
        Processor::Aarch64
    }

    fn relative_relocation(&self) -> u32 {
        elf::R_AARCH64_RELATIVE
    }

    fn can_unwind(&self, image: &Image) -> bool {
        image.headers().is_64
    }

    fn cfi_rule(&self, row: CfiRow) -> PackedRule {
        cfi_rule::translate(row)
    }

    fn paint_go(&self, function: &GoFunction, canvas: &mut Canvas) {
        go::paint(function, canvas);
    }

    fn paint_go_departure(&self, function: &GoFunction, canvas: &mut Canvas) {
        go::paint_departure(function, canvas);
    }

    fn paint_undescribed(&self, image: &Image, symbols: &Symbols, canvas: &mut Canvas) {
        stubs::paint(image, canvas);
        roots::paint(image, canvas);
        undescribed::paint(image, canvas);
        super::v8::paint(image, symbols, canvas, v8_builtins::paint);
    }

    fn is_padding(&self, image: &Image, code: Range<u64>) -> bool {
        flow::is_padding(image, code)
    }

    fn moves_stack(&self, image: &Image, code: Range<u64>) -> bool {
        flow::moves_stack(image, code)
    }

    fn derive_rules(&self, image: &Image, symbols: &Symbols, address: u64, stretch: &Range<u64>) -> DerivedRules {
        flow::derive(image, symbols, address, stretch)
    }

    fn call_reach(&self, image: &Image, return_address: u64) -> CallReach {
        flow::call_reach(image, return_address)
    }

    fn managed_rules(&self, code: &[u8]) -> Vec<(usize, PackedRule)> {
        managed::rules(code)
    }

    fn plt_stub(&self, image: &Image, address: u64) -> Option<Symbol<'static>> {
        stubs::plt_stub(image, address)
    }

    fn jump_target(&self, code: &[u8], address: u64) -> Option<u64> {
        stubs::jump_target(code, address)
    }

    fn straightness(&self, image: &Image, start: u64, end: u64) -> Straightness {
        code::run(image, start, end)
    }

    fn disassemble<'a>(&self, image: &'a Image, start: u64) -> Box<dyn Iterator<Item = Disassembled> + 'a> {
        Box::new(code::disassemble(image, start))
    }

    fn references(&self, code: &[u8], address: u64) -> Vec<CodeReference> {
        reading::references(code, address)
    }

    fn returned_value(&self, image: &Image, function: u64) -> Option<PointerPath> {
        reading::returned_value(&|address| image.bytes_at(address), function)
    }
}
