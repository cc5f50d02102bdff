//! The code at which an arm64 process, thread or fiber starts.

use hotspur_abi::arch::Rule;
use memchr::memmem;

use super::flow::{ArmCallees, starts_function};
use super::instruction::{ArmOp, INSTRUCTION_BYTES, Xreg, decode_all, decode_from};
use crate::Image;
use crate::arch::plt::stubs_around;
use crate::names::symbol_table::RawTable;
use crate::unwind::Canvas;

/// The most instructions on the way from an entry point to `main`.
const MAX_START_OPERATIONS: usize = 256;
/// Several times as many as musl has. A file with more is not searched for its functions.
const MAX_MUSL_SYMBOLS: usize = 4096;

pub fn paint(image: &Image, canvas: &mut Canvas) {
    entry_point(image, canvas);
    clones(image, canvas);
    boost_fibers(image, canvas);
    returned_to_fibers(image, canvas);
}

/// An entry point clears the link register. musl then only jumps, so the function that calls `main` is the root.
fn entry_point(image: &Image, canvas: &mut Canvas) {
    let entry = image.headers().entry_point;
    let code = || decode_from(image, entry).take(MAX_START_OPERATIONS);
    if !code().take(4).any(|(_, op)| op == ArmOp::Constant { to: Xreg::LINK, value: 0 }) {
        return;
    }
    match code().find(|(_, op)| op.is_call() || !op.goes_on()) {
        Some((_, ArmOp::Jump(_))) => {
            paint_way(image, entry, canvas);
            musl_stages(image, canvas);
        }
        Some((call, _)) => {
            // glibc's loader goes on to jump to the program.
            let last = code().find(|(_, op)| !op.goes_on()).filter(|(_, op)| matches!(op, ArmOp::JumpTo(_)));
            let last = last.filter(|_| image.section_entry(".interp").is_none() && image.has_section(".dynsym"));
            // Its unwind information says that it is a root only from its second instruction on.
            canvas.paint(entry..last.map_or(call, |(jump, _)| jump) + INSTRUCTION_BYTES, Rule::Root.pack());
        }
        None => {}
    }
}

/// In musl's shared library, the functions that are jumped to through a pointer.
fn musl_stages(image: &Image, canvas: &mut Canvas) -> Option<()> {
    let table =
        RawTable::new(image, image.section_entry(".dynsym")?).filter(|it| it.get(MAX_MUSL_SYMBOLS).is_none())?;
    for symbol in table.iter().filter(|symbol| symbol.is_defined) {
        if table.is_called(symbol.name, "__libc_start_main") {
            paint_way(image, symbol.start, canvas);
        } else if ["__dls2b", "__dls3"].iter().any(|name| table.is_called(symbol.name, name)) {
            canvas.paint(symbol.start..symbol.start.saturating_add(symbol.len), Rule::Root.pack());
        }
    }
    Some(())
}

/// Makes a root of the code that runs from `address` on, through its jumps and past its calls.
fn paint_way(image: &Image, mut address: u64, canvas: &mut Canvas) -> Option<()> {
    let (mut known, mut callees) = ([None; 33], ArmCallees::new(image, MAX_START_OPERATIONS));
    for _ in 0..MAX_START_OPERATIONS {
        // Other code may call the same stub.
        let op = ArmOp::at(image, address).filter(|_| stubs_around(image, address).is_none())?;
        let (next, value) = (address + INSTRUCTION_BYTES, |register: Xreg| known[usize::from(register.0)]);
        canvas.paint(address..next, Rule::Root.pack());
        let result = match op {
            ArmOp::Address { address, .. } => Some(address),
            ArmOp::Add { from, offset, .. } => value(from).map(|it: u64| it.wrapping_add_signed(offset)),
            _ => None,
        };
        address = match op {
            ArmOp::Jump(target) => target,
            ArmOp::JumpTo(register) => value(register)?,
            _ if op.is_call() && (starts_function(image, next) || callees.never_returns(op)) => break,
            _ => op.goes_on().then_some(next)?,
        };
        (0..32).filter(|number| op.writes() >> number & 1 != 0).for_each(|number| known[number] = result);
    }
    Some(())
}

/// After `clone` and `clone3`, the new thread has the old one's link register, but not its caller.
fn clones(image: &Image, canvas: &mut Canvas) {
    const SYSTEM_CALL: [u8; 4] = [0x01, 0, 0, 0xd4];
    /// From the number of the system call to the end of the new thread's code.
    const REACH: u64 = 128;
    let (start, code) = canvas.code_with_margin(image, REACH);
    for call in memmem::find_iter(code, &SYSTEM_CALL).map(|index| start + index as u64) {
        let mut near = decode_from(image, call.wrapping_sub(INSTRUCTION_BYTES)).take(6);
        let Some((_, ArmOp::Constant { to: Xreg(8), value: 220 | 435 })) = near.next() else { continue };
        // A comparison and branches, and then the old thread returns. A C function that forks has more to do.
        let test = Vec::from_iter(near.skip(1));
        let only_tests = |op: ArmOp| op.writes() == 0 && op.goes_on() && !matches!(op, ArmOp::Store(_));
        let Some(&(last, ArmOp::Return(_))) = test.iter().find(|(_, op)| !only_tests(*op)) else { continue };
        let Some(child) = test.iter().find_map(|(_, op)| op.jump()).filter(|child| *child > last) else { continue };
        canvas.paint(call + INSTRUCTION_BYTES..last + INSTRUCTION_BYTES, Rule::AfterClone.pack());
        let mut in_child = decode_from(image, child).take_while(|(address, _)| *address < call + REACH / 2);
        if let Some((exit, _)) = in_child.find(|(_, op)| *op == ArmOp::SystemCall) {
            canvas.fill_in(child..exit + INSTRUCTION_BYTES, Rule::Root.pack());
        }
    }
}

/// Boost.Context has a fiber's first function return to the code after `make_fcontext`.
fn boost_fibers(image: &Image, canvas: &mut Canvas) {
    /// `adr x1, .+12; str x1, [x0, #152]; ret; mov x0, #0`
    const ENDING: [u8; 16] = [0x61, 0, 0, 0x10, 0x01, 0x4c, 0, 0xf9, 0xc0, 0x03, 0x5f, 0xd6, 0, 0, 0x80, 0xd2];
    let (start, code) = canvas.code_with_margin(image, ENDING.len() as u64);
    for found in memmem::find_iter(code, &ENDING) {
        if let Some((_, ArmOp::Address { address, .. })) = decode_all(&ENDING, start + found as u64).next() {
            canvas.paint(address - 1..address, Rule::PlantedRoot.pack());
        }
    }
}

/// Ruby enters a fiber by returning to its first function, which thus has its own start as its return address. Such a
/// function is short and never returns. The rule does no harm before others of that shape, as no call ends there.
fn returned_to_fibers(image: &Image, canvas: &mut Canvas) {
    const MAX_OPERATIONS: usize = 64;
    let (start, code) = canvas.code_with_margin(image, 2 * INSTRUCTION_BYTES);
    let skipped = start.wrapping_neg() % INSTRUCTION_BYTES;
    let mut is_after_end = false;
    for (address, op) in decode_all(code.get(skipped as usize..).unwrap_or_default(), start + skipped) {
        let is_prologue = op == ArmOp::Landing || matches!(op, ArmOp::Store(it) if it.second == Some(Xreg::LINK));
        if std::mem::replace(&mut is_after_end, op == ArmOp::Nop || !op.goes_on()) && is_prologue {
            let body = decode_from(image, address).take(MAX_OPERATIONS);
            let mut calls = body
                .take_while(|(_, op)| !matches!(op, ArmOp::Return(_) | ArmOp::JumpTo(_)))
                .filter(|(_, op)| op.is_call());
            if calls.any(|(call, _)| starts_function(image, call + INSTRUCTION_BYTES)) {
                canvas.paint(address - 1..address, Rule::PlantedRoot.pack());
            }
        }
    }
}
