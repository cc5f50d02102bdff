//! What arm64 code refers to, and what a small function returns.

use hotspur_abi::interpreters::PointerPath;
use rustc_hash::FxHashMap;

use super::instruction::{ArmOp, INSTRUCTION_BYTES, SCRATCH_REGISTERS, Transfer, Xreg, words};
use crate::{CodeReference, ReferenceKind};

/// With those of the functions that it calls.
const MAX_INSTRUCTIONS: usize = 96;

/// An address takes two instructions: `adrp` gives its page, and an addition, a load or a store has the rest. They are
/// paired in the order of the code, whatever jumps lie between, so a few references are false.
pub fn references(code: &[u8], address: u64) -> Vec<CodeReference> {
    let mut addresses = FxHashMap::<u8, u64>::default();
    let of_instruction = |(at, word): (u64, u32)| {
        let op = ArmOp::decode(word, at);
        let beyond = |base: Xreg, offset| Some(addresses.get(&base.0)?.wrapping_add_signed(offset));
        let (target, holder) = match op {
            ArmOp::Address { to, address } => (Some(address), Some(to)),
            ArmOp::Add { to, from, offset } => (beyond(from, offset), Some(to)),
            ArmOp::Load(it) | ArmOp::Store(it) => (beyond(it.base, it.offset), None),
            ArmOp::LoadLiteral { address, .. } | ArmOp::Call(address) => (Some(address), None),
            _ => (op.jump(), None),
        };
        let changed = op.writes() | if op.is_call() { SCRATCH_REGISTERS } else { 0 };
        addresses.retain(|register, _| changed & Xreg(*register).bit() == 0);
        addresses.extend(holder.filter(|holder| *holder != Xreg::ZERO).map(|holder| holder.0).zip(target));
        let kind = match op {
            ArmOp::Call(_) => ReferenceKind::Call,
            ArmOp::Jump(_) | ArmOp::Branch(_) => ReferenceKind::Jump,
            // `adrp`
            ArmOp::Address { .. } if word >> 31 != 0 => return None,
            _ => ReferenceKind::Data,
        };
        Some(CodeReference { at, target: target?, kind })
    };
    words(code, address).filter_map(of_instruction).collect()
}

/// Runs the function symbolically: each register holds the chain of loads that gave its value. Conditional jumps are
/// not taken, as they only guard against null. Calls are followed, since on arm64 Ruby reads its thread-local variable
/// in a function of its own.
pub fn returned_value<'a>(code_at: &dyn Fn(u64) -> Option<&'a [u8]>, mut address: u64) -> Option<PointerPath> {
    let (mut values, mut callers) = (KnownValues::default(), Vec::new());
    values.set(Xreg::SP, Some(SymbolicValue::OnStack(0)));
    for _ in 0..MAX_INSTRUCTIONS {
        let word = u32::from_le_bytes(*code_at(address)?.first_chunk()?);
        let (op, next) = (ArmOp::decode(word, address), address.checked_add(INSTRUCTION_BYTES)?);
        address = match op {
            ArmOp::Return(_) if callers.is_empty() => return values.of(Xreg(0))?.as_result(),
            ArmOp::Return(_) => callers.pop()?,
            ArmOp::Jump(target) => target,
            ArmOp::Call(target) => {
                callers.push(next);
                target
            }
            _ => values.run(op, word).map(|()| next)?,
        };
    }
    None
}

#[derive(Clone, Copy)]
enum SymbolicValue {
    Number(i64),
    /// So far from where the stack pointer was at first.
    OnStack(i64),
    /// What the path leads to, plus a constant.
    Beyond(PointerPath, i64),
}

impl SymbolicValue {
    fn starting(base: u8, start: u64) -> Self {
        Self::Beyond(PointerPath::starting(base, start), 0)
    }

    fn plus(self, more: i64) -> Option<Self> {
        Some(match self {
            Self::Number(number) => Self::Number(number.checked_add(more)?),
            Self::OnStack(offset) => Self::OnStack(offset.checked_add(more)?),
            Self::Beyond(path, 0) if (path.base, path.loads) == (PointerPath::ADDRESS, 0) => {
                Self::starting(path.base, path.start.checked_add_signed(more)?)
            }
            Self::Beyond(path, offset) => Self::Beyond(path, offset.checked_add(more)?),
        })
    }

    /// Besides a constant, the thread pointer may take a distance that the dynamic linker wrote.
    fn sum(self, other: Self) -> Option<Self> {
        let in_order = |first, second| match (first, second) {
            (any, Self::Number(number)) => Self::plus(any, number),
            (Self::Beyond(thread, offset), Self::Beyond(distance, 0))
                if (thread.base, thread.loads) == (PointerPath::THREAD, 0)
                    && (distance.base, distance.loads) == (PointerPath::ADDRESS, 1) =>
            {
                Self::starting(PointerPath::THREAD_PLUS_WORD, distance.start).plus(offset)
            }
            _ => None,
        };
        in_order(self, other).or_else(|| in_order(other, self))
    }

    fn as_result(self) -> Option<PointerPath> {
        if let Self::Beyond(path, 0) = self { Some(path) } else { None }
    }
}

#[derive(Default)]
struct KnownValues {
    registers: FxHashMap<u8, SymbolicValue>,
    stack: FxHashMap<i64, SymbolicValue>,
}

impl KnownValues {
    fn of(&self, register: Xreg) -> Option<SymbolicValue> {
        self.registers.get(&register.0).copied()
    }

    fn set(&mut self, register: Xreg, value: Option<SymbolicValue>) {
        match value.filter(|_| register != Xreg::ZERO) {
            Some(value) => self.registers.insert(register.0, value),
            None => self.registers.remove(&register.0),
        };
    }

    fn sum(&self, one: Xreg, other: Xreg) -> Option<SymbolicValue> {
        self.of(one)?.sum(self.of(other)?)
    }

    fn load(&self, address: SymbolicValue) -> Option<SymbolicValue> {
        match address {
            SymbolicValue::Number(_) => None,
            SymbolicValue::OnStack(offset) => self.stack.get(&offset).copied(),
            SymbolicValue::Beyond(path, offset) => Some(SymbolicValue::Beyond(path.loading(offset)?, 0)),
        }
    }

    /// `None` if the function does more than follow pointers.
    fn run(&mut self, op: ArmOp, word: u32) -> Option<()> {
        let (to, value) = match op {
            ArmOp::Nop | ArmOp::Landing | ArmOp::Branch(_) => return Some(()),
            ArmOp::Load(transfer) | ArmOp::Store(transfer) => {
                return self.transfer(transfer, matches!(op, ArmOp::Load(_)));
            }
            // A TLS descriptor is two words: a function, and the variable's distance from the thread pointer, which the
            // function returns. It changes no other register.
            ArmOp::CallTo(function) => {
                let (descriptor, called) = (self.of(Xreg(0))?, self.of(function)?.as_result());
                (self.load(descriptor)?.as_result() == called).then_some(())?;
                (Xreg(0), self.load(descriptor.plus(8)?))
            }
            ArmOp::Address { to, address } => (to, Some(SymbolicValue::starting(PointerPath::ADDRESS, address))),
            ArmOp::Constant { to, value } => (to, Some(SymbolicValue::Number(value.cast_signed()))),
            ArmOp::Insert { to, bits, shift } => match self.of(to)? {
                SymbolicValue::Number(number) => {
                    (to, Some(SymbolicValue::Number(number & !(0xffff << shift) | i64::from(bits) << shift)))
                }
                _ => return None,
            },
            ArmOp::Add { to, from, offset } => (to, self.of(from).and_then(|value| value.plus(offset))),
            ArmOp::AddRegister { to, from, amount, subtracts } => (to, self.sum(from, amount).filter(|_| !subtracts)),
            ArmOp::Other { writes } => {
                let value = self.other(word);
                self.registers.retain(|register, _| writes & Xreg(*register).bit() == 0);
                (if value.is_some() { Xreg(word as u8 & 31) } else { Xreg::ZERO }, value)
            }
            _ => return None,
        };
        self.set(to, value);
        Some(())
    }

    fn transfer(&mut self, transfer: Transfer, is_load: bool) -> Option<()> {
        let base = self.of(transfer.base);
        for (register, offset) in transfer.parts() {
            match (is_load, base.and_then(|base| base.plus(offset)), self.of(register)) {
                (true, address, _) => self.set(register, address.and_then(|address| self.load(address))),
                (false, Some(SymbolicValue::OnStack(place)), Some(value)) => _ = self.stack.insert(place, value),
                (false, Some(SymbolicValue::OnStack(place)), None) => _ = self.stack.remove(&place),
                (false, ..) => return None,
            }
        }
        if transfer.base_change != 0 {
            self.set(transfer.base, base.and_then(|base| base.plus(transfer.base_change)));
        }
        Some(())
    }

    /// The result of the few instructions that matter only here.
    fn other(&self, word: u32) -> Option<SymbolicValue> {
        let register = |first: u32| Some(Xreg((word >> first) as u8 & 31)).filter(|it| *it != Xreg::SP);
        register(0)?;
        // `mrs to, tpidr_el0`
        if word & !31 == 0xd53b_d040 {
            return Some(SymbolicValue::starting(PointerPath::THREAD, 0));
        }
        // `ldr to, [one, other]`
        if word & 0xffe0_fc00 == 0xf860_6800 {
            return self.load(self.sum(register(5)?, register(16)?)?);
        }
        let (lowest, highest) = ((word >> 16) as u8 & 63, (word >> 10) as u8 & 63);
        let bit = match word & 0x7f80_0000 {
            // `ubfx` or `lsr`
            0x5300_0000 if lowest <= highest => lowest,
            // `and to, from, #1`
            0x1200_0000 if (lowest, highest) == (0, 0) => 0,
            _ => return None,
        };
        let flags = self.of(register(5)?)?.as_result()?;
        Some(SymbolicValue::Beyond(PointerPath { bit: flags.bit.checked_add(bit)?, ..flags }, 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 0x1000;
    const RET: u32 = 0xd65f_03c0;
    /// `adrp x0, 0x2000`
    const PAGE: u32 = 0xb000_0000;
    /// `mrs x1, tpidr_el0`
    const THREAD: u32 = 0xd53b_d041;
    /// `ldr x0, [x1, x0]`
    const FROM_THREAD: u32 = 0xf860_6820;
    /// `ldr x0, [x0, #120]`
    const FIELD: u32 = 0xf940_3c00;

    fn bytes(code: &[u32]) -> Vec<u8> {
        code.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    fn returned(code: &[u32]) -> Option<(u8, u64, Vec<i32>, u8)> {
        let code = bytes(code);
        let path = returned_value(&|address| code.get(address.checked_sub(START)? as usize..), START)?;
        Some((path.base, path.start, path.offsets[..path.loads.into()].to_vec(), path.bit))
    }

    #[test]
    fn an_address_is_put_together_from_its_page_while_the_register_lasts() {
        // add x3, x0, #0x2d8; ldr x2, [x3, #16]; bl .+0x40; ldr x0, [x0, #120]; cbz x0, .-8
        let code = bytes(&[PAGE, 0x910b_6003, 0xf940_0862, 0x9400_0010, FIELD, 0xb4ff_ffc0]);
        let found = Vec::from_iter(references(&code, START).iter().map(|it| (it.at, it.target, it.kind)));
        let (data, call, jump) = (ReferenceKind::Data, ReferenceKind::Call, ReferenceKind::Jump);
        assert_eq!(
            found,
            [(0x1004, 0x22d8, data), (0x1008, 0x22e8, data), (0x100c, 0x104c, call), (0x1014, 0x100c, jump)]
        );
    }

    #[test]
    fn each_way_to_a_thread_local_variable_is_followed() {
        let by_word = |start| Some((PointerPath::THREAD_PLUS_WORD, start, vec![0, 120], 0));
        // ldr x2, [x0, #0x2d8]; add x0, x0, #0x2d8; blr x2
        let descriptor = [THREAD, PAGE, 0xf941_6c02, 0x910b_6000, 0xd63f_0040, FROM_THREAD];
        assert_eq!(returned(&[&descriptor[..], &[FIELD, RET]].concat()), by_word(0x22e0));
        // ldr x0, [x0, #0x2d8]
        assert_eq!(returned(&[THREAD, PAGE, 0xf941_6c00, FROM_THREAD, FIELD, RET]), by_word(0x22d8));
        let fixed = Some((PointerPath::THREAD, 0, vec![16, 120], 0));
        // movz x0, #0, lsl 16; movk x0, #16
        assert_eq!(returned(&[0xd2a0_0000, 0xf280_0200, THREAD, FROM_THREAD, FIELD, RET]), fixed);
        // add x0, x1, #16; ldr x0, [x0]
        assert_eq!(returned(&[THREAD, 0x9100_4020, 0xf940_0000, FIELD, RET]), fixed);

        // stp x29, x30, [sp, #-32]!; mov x29, sp; bl .+24; str x0, [sp, #24]; ldr x0, [x29, #24]; ...; ldp
        let caller = [0xa9be_7bfd, 0x9100_03fd, 0x9400_0006, 0xf900_0fe0, 0xf940_0fa0, FIELD, 0xa8c2_7bfd, RET];
        assert_eq!(returned(&[&caller[..], &descriptor, &[RET]].concat()), by_word(0x22e0));
    }

    #[test]
    fn a_flag_keeps_its_bit_and_anything_else_gives_no_path() {
        // ubfx w0, w0, #5, #1
        let flag = returned(&[PAGE, FIELD, FIELD, 0x5305_1400, RET]);
        assert_eq!(flag, Some((PointerPath::ADDRESS, 0x2078, vec![0, 120], 5)));
        // add x0, x0, #0x2d8; lsl x0, x0, #4; blr x0; b .
        for other in [0x910b_6000, 0xd37c_ec00, 0xd63f_0000, 0x1400_0000] {
            assert_eq!(returned(&[PAGE, FIELD, other, RET]), None, "{other:#x}");
        }
    }
}
