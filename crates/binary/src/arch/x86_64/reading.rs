//! What x86-64 code refers to, and what a small function returns.

use hotspur_abi::interpreters::PointerPath;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;

use crate::{CodeReference, ReferenceKind};

const MAX_INSTRUCTIONS: usize = 32;

fn decoder(code: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    Decoder::try_with_ip(64, code, address, DecoderOptions::NONE).into_iter().flatten()
}

pub fn references(code: &[u8], address: u64) -> Vec<CodeReference> {
    let of_instruction = |instruction: Instruction| {
        let (target, kind) = match instruction.near_branch_target() {
            0 if instruction.is_ip_rel_memory_operand() => (instruction.ip_rel_memory_address(), ReferenceKind::Data),
            0 => (instruction.try_immediate(1).ok()?, ReferenceKind::Data),
            target if instruction.mnemonic() == Mnemonic::Call => (target, ReferenceKind::Call),
            target => (target, ReferenceKind::Jump),
        };
        Some(CodeReference { at: instruction.ip(), target, kind })
    };
    decoder(code, address).filter_map(of_instruction).collect()
}

/// Runs the function symbolically: each register holds the chain of loads that gave its value. Conditional jumps are
/// not taken, as they only guard against null.
pub fn returned_value(code: &[u8], address: u64) -> Option<PointerPath> {
    let mut paths = KnownPaths::default();
    for instruction in decoder(code, address).take(MAX_INSTRUCTIONS) {
        if instruction.mnemonic() == Mnemonic::Ret {
            return paths.0.remove(&Holder::Register(Register::RAX));
        }
        paths.run(&instruction)?;
    }
    None
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Register(Register),
    Stack(u64),
}

#[derive(Default)]
struct KnownPaths(FxHashMap<Holder, PointerPath>);

fn holder(instruction: &Instruction, operand: u32) -> Option<Holder> {
    match instruction.op_kind(operand) {
        // These functions use no partial registers but `al` and `eax`.
        OpKind::Register => Some(Holder::Register(match instruction.op_register(operand) {
            Register::AL | Register::EAX => Register::RAX,
            whole => whole,
        })),
        OpKind::Memory if instruction.memory_base() == Register::RSP => {
            Some(Holder::Stack(instruction.memory_displacement64()))
        }
        _ => None,
    }
}

impl KnownPaths {
    fn of(&self, register: Register) -> Option<PointerPath> {
        self.0.get(&Holder::Register(register)).copied()
    }

    /// `None` if the function does more than follow pointers.
    fn run(&mut self, instruction: &Instruction) -> Option<()> {
        let target = holder(instruction, 0);
        let before = target.and_then(|target| self.0.get(&target).copied());
        let result = match instruction.mnemonic() {
            Mnemonic::Call => {
                let result = self.thread_local(instruction)?;
                self.0 = FxHashMap::from_iter([(Holder::Register(Register::RAX), result)]);
                return Some(());
            }
            Mnemonic::Mov | Mnemonic::Movzx => self.source(instruction),
            Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => {
                Some(PointerPath::starting(PointerPath::ADDRESS, instruction.ip_rel_memory_address()))
            }
            Mnemonic::Shr => {
                before.zip(instruction.try_immediate(1).ok()).map(|(path, bit)| PointerPath { bit: bit as u8, ..path })
            }
            Mnemonic::And if instruction.try_immediate(1).ok() == Some(1) => before,
            Mnemonic::Add | Mnemonic::Sub | Mnemonic::Xor | Mnemonic::Pop => None,
            Mnemonic::Endbr64 | Mnemonic::Nop | Mnemonic::Push | Mnemonic::Test | Mnemonic::Je => return Some(()),
            _ => return None,
        };
        match (target, result) {
            (Some(target), Some(path)) => self.0.insert(target, path),
            (Some(target), None) => self.0.remove(&target),
            (None, _) => None,
        };
        Some(())
    }

    /// The result of a call that finds a thread-local variable: through a TLS descriptor, or `__tls_get_addr`.
    fn thread_local(&self, call: &Instruction) -> Option<PointerPath> {
        let address_in =
            |register| self.of(register).filter(|path| (path.base, path.loads) == (PointerPath::ADDRESS, 0));
        if call.memory_base() == Register::RAX {
            // A TLS descriptor is two words: a function, and the variable's offset from the thread pointer, which the
            // function returns.
            return PointerPath::starting(PointerPath::ADDRESS, address_in(Register::RAX)?.start.checked_add(8)?)
                .loading(0);
        }
        Some(PointerPath::starting(PointerPath::MODULE, address_in(Register::RDI)?.start))
    }

    fn source(&self, instruction: &Instruction) -> Option<PointerPath> {
        if let Some(source) = holder(instruction, 1) {
            return self.0.get(&source).copied();
        }
        if instruction.op1_kind() != OpKind::Memory || instruction.memory_index() != Register::None {
            return None;
        }
        let offset = instruction.memory_displacement64().cast_signed();
        match (instruction.segment_prefix() == Register::FS, instruction.memory_base()) {
            (false, Register::RIP) => PointerPath::starting(PointerPath::ADDRESS, offset.cast_unsigned()).loading(0),
            (false, base) => self.of(base)?.loading(offset),
            // The thread's block starts with its own address.
            (true, Register::None) if offset == 0 => Some(PointerPath::starting(PointerPath::THREAD, 0)),
            (true, Register::None) => PointerPath::starting(PointerPath::THREAD, 0).loading(offset),
            (true, base) => {
                let distance = self.of(base).filter(|path| (path.base, path.loads) == (PointerPath::ADDRESS, 1))?;
                PointerPath::starting(PointerPath::THREAD_PLUS_WORD, distance.start).loading(offset)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn returned(code: &[&[u8]]) -> Option<(u8, u64, Vec<i32>, u8)> {
        let path = returned_value(&code.concat(), 0x1000)?;
        Some((path.base, path.start, path.offsets[..path.loads.into()].to_vec(), path.bit))
    }

    /// `mov 0x70(%rax),%rax; ret`
    const FIELD: &[u8] = &[0x48, 0x8b, 0x40, 0x70, 0xc3];
    /// `mov %fs:(%rax),%rax`
    const FROM_THREAD: &[u8] = &[0x64, 0x48, 0x8b, 0x00];

    #[test]
    fn each_way_to_a_thread_local_variable_is_followed() {
        // lea 0x100(%rip),%rdi; call; mov (%rax),%rax
        let dynamic: &[u8] = &[0x48, 0x8d, 0x3d, 0, 1, 0, 0, 0xe8, 0, 0, 0, 0, 0x48, 0x8b, 0x00];
        assert_eq!(returned(&[dynamic, FIELD]), Some((PointerPath::MODULE, 0x1107, vec![0, 0x70], 0)));
        // lea 0x100(%rip),%rax; call *(%rax)
        let descriptor: &[u8] = &[0x48, 0x8d, 0x05, 0, 1, 0, 0, 0xff, 0x10];
        let by_word = |start| Some((PointerPath::THREAD_PLUS_WORD, start, vec![0, 0x70], 0));
        assert_eq!(returned(&[descriptor, FROM_THREAD, FIELD]), by_word(0x110f));
        // mov 0x100(%rip),%rax
        assert_eq!(returned(&[&[0x48, 0x8b, 0x05, 0, 1, 0, 0], FROM_THREAD, FIELD]), by_word(0x1107));
        // mov %fs:-16,%rax
        let fixed: &[u8] = &[0x64, 0x48, 0x8b, 0x04, 0x25, 0xf0, 0xff, 0xff, 0xff];
        assert_eq!(returned(&[fixed, FIELD]), Some((PointerPath::THREAD, 0, vec![-16, 0x70], 0)));
    }

    #[test]
    fn a_flag_keeps_its_bit_and_any_other_arithmetic_gives_no_path() {
        // mov 0x100(%rip),%rax; movzbl 0x14(%rax),%eax
        let byte: &[u8] = &[0x48, 0x8b, 0x05, 0, 1, 0, 0, 0x0f, 0xb6, 0x40, 0x14];
        // shr $5,%al; and $1,%eax; ret
        let flag = returned(&[byte, &[0xc0, 0xe8, 5, 0x83, 0xe0, 1, 0xc3]]);
        assert_eq!(flag, Some((PointerPath::ADDRESS, 0x1107, vec![0, 0x14], 5)));
        // add $8,%rax; ret
        assert_eq!(returned(&[byte, &[0x48, 0x83, 0xc0, 8, 0xc3]]), None);
    }
}
