//! What is known of a function's registers and stack at one instruction.

use hotspur_abi::arch::{ArmFrame, Kept};

use crate::arch::aarch64::instruction::{ArmOp, SCRATCH_REGISTERS, Transfer, Xreg};

/// What unwinding needs from the caller, in the order of a frame record.
const RECORD: [Content; 2] = [Content::CallersFramePointer, Content::ReturnAddress];

/// What a register holds.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Content {
    Unknown,
    /// An address, in bytes from the caller's stack pointer.
    Stack(i32),
    Constant(i32),
    CallersFramePointer,
    ReturnAddress,
    /// What this function's last call left in the link register.
    Spent,
}

impl Content {
    fn plus(self, offset: i64) -> Self {
        let sum = |value: i32| i32::try_from(i64::from(value).checked_add(offset)?).ok();
        match self {
            Self::Stack(at) => sum(at).map_or(Self::Unknown, Self::Stack),
            Self::Constant(value) => sum(value).map_or(Self::Unknown, Self::Constant),
            same if offset == 0 => same,
            _ => Self::Unknown,
        }
    }

    fn on_stack(self) -> Option<i32> {
        if let Self::Stack(at) = self { Some(at) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ArmState {
    registers: [Content; 32],
    /// Where each of [`RECORD`] is saved, in bytes from the caller's stack pointer.
    slots: [Option<i32>; 2],
}

impl ArmState {
    pub const ENTERED: Self = {
        let mut registers = [Content::Unknown; 32];
        (registers[29], registers[30], registers[31]) = (RECORD[0], RECORD[1], Content::Stack(0));
        Self { registers, slots: [None; 2] }
    };

    fn get(&self, register: Xreg) -> Content {
        self.registers.get(usize::from(register.0)).copied().unwrap_or(Content::Constant(0))
    }

    fn set(&mut self, register: Xreg, value: Content) {
        self.registers.get_mut(usize::from(register.0)).into_iter().for_each(|held| *held = value);
    }

    /// In bytes from the caller's.
    pub fn stack_pointer(&self) -> Option<i32> {
        self.get(Xreg::SP).on_stack()
    }

    /// Whether all is as a function must leave it, to return or to jump to another.
    pub fn is_bare(&self) -> bool {
        self.returns_by(Xreg::LINK)
    }

    pub fn returns_by(&self, register: Xreg) -> bool {
        self.stack_pointer() == Some(0) && self.get(register) == Content::ReturnAddress
    }

    /// Whether the function has saved its link register, or has made a call.
    pub fn is_in_body(&self) -> bool {
        self.slots[1].is_some() || self.get(Xreg::LINK) == Content::Spent
    }

    /// Whether the instruction cannot be right here, which shows that this state is not the true one.
    pub fn is_refuted_by(&self, op: ArmOp) -> bool {
        match op {
            ArmOp::Invalid => true,
            // These start a function, so the path has run past the end of its own.
            ArmOp::Landing => self.is_in_body(),
            ArmOp::Store(store) if store.parts().any(|(register, _)| register == Xreg::LINK) => {
                self.get(Xreg::LINK) == Content::Spent
                    || (self.is_in_body() && store.base == Xreg::SP && store.base_change < 0)
            }
            ArmOp::Return(register) => !self.returns_by(register),
            ArmOp::Call(_) | ArmOp::CallTo(_) => {
                self.slots[1].is_none() && !self.registers[..30].contains(&Content::ReturnAddress)
            }
            _ => self.stack_pointer().is_some_and(|top| top > 0),
        }
    }

    /// For a call, this gives the state once it has returned.
    pub fn apply(&mut self, op: ArmOp) {
        let constant = |value: u64| i32::try_from(value as i64).map_or(Content::Unknown, Content::Constant);
        match op {
            ArmOp::Add { to, from, offset } => self.set(to, self.get(from).plus(offset)),
            ArmOp::AddRegister { to, from, amount, subtracts } if let Content::Constant(amount) = self.get(amount) => {
                self.set(to, self.get(from).plus(i64::from(amount) * if subtracts { -1 } else { 1 }));
            }
            ArmOp::Constant { to, value } => self.set(to, constant(value)),
            ArmOp::Insert { to, bits, shift } if let Content::Constant(old) = self.get(to) => {
                self.set(to, constant(i64::from(old) as u64 & !(0xffff << shift) | u64::from(bits) << shift));
            }
            ArmOp::Load(load) => self.load(load),
            ArmOp::Store(store) => self.store(store),
            ArmOp::Call(_) | ArmOp::CallTo(_) => {
                self.forget(SCRATCH_REGISTERS);
                self.set(Xreg::LINK, Content::Spent);
            }
            _ => self.forget(op.writes()),
        }
        if let Some(top) = self.stack_pointer() {
            self.slots = self.slots.map(|slot| slot.filter(|slot| *slot >= top));
        }
    }

    fn forget(&mut self, mut registers: u32) {
        while registers != 0 {
            self.registers[registers.trailing_zeros() as usize] = Content::Unknown;
            registers &= registers - 1;
        }
    }

    fn load(&mut self, load: Transfer) {
        let base = self.get(load.base);
        self.set(load.base, base.plus(load.base_change));
        for (register, offset) in load.parts() {
            let at = base.plus(offset).on_stack().filter(|_| load.bytes == 8);
            let saved = self.slots.iter().position(|slot| slot.is_some() && *slot == at);
            self.set(register, saved.map_or(Content::Unknown, |index| RECORD[index]));
        }
    }

    fn store(&mut self, store: Transfer) {
        let base = self.get(store.base);
        for (register, offset) in store.parts() {
            let (Some(at), value) = (base.plus(offset).on_stack(), self.get(register)) else { continue };
            for (slot, kept) in self.slots.iter_mut().zip(RECORD) {
                slot.take_if(|slot| (-7..store.bytes.into()).contains(&(i64::from(*slot) - i64::from(at))));
                if value == kept && store.bytes == 8 && at < 0 {
                    slot.get_or_insert(at);
                }
            }
        }
        self.set(store.base, base.plus(store.base_change));
    }

    /// What holds on both of two ways to one instruction.
    pub fn shared_with(mut self, other: &Self) -> Self {
        let registers = self.registers.iter_mut().zip(other.registers);
        registers.filter(|(own, other)| *own != other).for_each(|(own, _)| *own = Content::Unknown);
        self.slots = [0, 1].map(|index| self.slots[index].filter(|slot| other.slots[index] == Some(*slot)));
        self
    }

    /// What is likely to hold all through the function's body.
    pub fn frame_only(mut self) -> Self {
        self.forget(!(Xreg::FRAME_POINTER.bit() | Xreg::LINK.bit() | Xreg::SP.bit()));
        self
    }

    pub fn without_stack_pointer(mut self) -> Self {
        self.forget(Xreg::SP.bit());
        self
    }

    /// `None` if the way to the caller is lost.
    pub fn frame(&self) -> Option<ArmFrame> {
        // The registers that unwinding follows from frame to frame come first.
        let registers =
            || [31, 29, 30].into_iter().chain((0..29).rev()).map(|number| (Xreg(number), self.get(Xreg(number))));
        let (base, at) = registers().find_map(|(register, held)| Some((register, held.on_stack()?)))?;
        let below = self.slots.map(|slot| slot.map(|at| Kept::Below(at.unsigned_abs().into())));
        let holder =
            || registers().find(|(_, held)| *held == Content::ReturnAddress).map(|(it, _)| Kept::In(it.register()));
        let is_record = matches!(self.slots, [Some(first), Some(second)] if first + 8 == second);
        let frame_pointer = if !is_record && self.get(Xreg::FRAME_POINTER) == Content::CallersFramePointer {
            Kept::In(Xreg::FRAME_POINTER.register())
        } else {
            below[0].unwrap_or(Kept::Lost)
        };
        let bytes = (-i64::from(at)).try_into().ok()?;
        Some(ArmFrame {
            base: base.register(),
            bytes,
            return_address: below[1].or_else(holder)?,
            frame_pointer,
            is_derived: true,
        })
    }
}
