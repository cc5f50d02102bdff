//! Where a function's caller can be found at one instruction, and how that follows from the next or the previous one.

use hotspur_abi::arch::{Cfa, Register, Rule, Saved};

use super::operation::{Gpr, GprSet, Move, Operation, Sum};

/// The callee-saved registers that unwinding follows.
const FOLLOWED: [Gpr; 2] = [Gpr::BP, Gpr::BX];

/// How to compute the caller's stack pointer: `base + plus`, or with a slot `*(base + slot) + plus`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallersStack {
    pub base: Gpr,
    slot: Option<i32>,
    plus: i32,
}

impl CallersStack {
    const fn at(base: Gpr, plus: i32) -> Self {
        Self { base, slot: None, plus }
    }

    /// Whether the two cannot both be true. Those with different bases may say the same.
    pub fn contradicts(self, other: Self) -> bool {
        self != other && self.base == other.base && self.slot.is_some() == other.slot.is_some()
    }

    pub fn is_stored(self) -> bool {
        self.slot.is_some()
    }

    /// The offset of `address` from the caller's stack pointer, if both are based on the same register.
    fn distance_to(self, address: Sum) -> Option<i32> {
        (self.base == address.register && self.slot.is_none()).then_some(address.offset.checked_sub(self.plus)?)
    }

    /// The same location in terms of `base`, given that the old base equals `base + constant`.
    fn rebased(self, base: Gpr, constant: i32) -> Option<Self> {
        Some(match self.slot {
            Some(slot) => Self { base, slot: Some(slot.checked_add(constant)?), ..self },
            None => Self::at(base, self.plus.checked_add(constant)?),
        })
    }
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Custody {
    InPlace,
    /// In bytes from the caller's stack pointer.
    At(i32),
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FlowState {
    pub stack: CallersStack,
    kept: [Custody; FOLLOWED.len()],
}

impl FlowState {
    /// At a function's first instruction, and at its `ret`.
    pub const BARE: Self = Self { stack: CallersStack::at(Gpr::SP, 8), kept: [Custody::InPlace; 2] };
    /// After `push rbp`.
    pub const ONLY_LINK: Self =
        Self { stack: CallersStack::at(Gpr::SP, 16), kept: [Custody::At(-16), Custody::InPlace] };
    /// After `push rbp; mov rbp, rsp`, where nothing more is known.
    pub const LINKED: Self = Self { stack: CallersStack::at(Gpr::BP, 16), kept: [Custody::At(-16), Custody::Lost] };

    /// After `push rbp`, with nothing else on the stack.
    pub fn has_only_link(self) -> bool {
        (self.stack, self.kept[0]) == (Self::ONLY_LINK.stack, Self::ONLY_LINK.kept[0])
    }

    /// This state, based on the frame pointer instead.
    pub fn linked(self) -> Self {
        Self { kept: [Custody::At(-16), self.kept[1]], ..Self::LINKED }
    }

    /// The state before an instruction, from that after it.
    pub fn before(self, operation: &Operation) -> Option<Self> {
        if operation.ignores(self.registers()) {
            return Some(self);
        }
        operation.moves().rev().try_fold(self, Self::undo).filter(Self::is_possible)
    }

    /// The state after an instruction. It knows less than [`Self::before`], which sees what the function will need.
    pub fn after(self, operation: &Operation) -> Option<Self> {
        if operation.ignores(self.registers()) {
            return Some(self);
        }
        operation.moves().try_fold(self, Self::apply).filter(Self::is_possible)
    }

    fn registers(self) -> GprSet {
        FOLLOWED.into_iter().fold(GprSet::NONE.with(Gpr::SP).with(self.stack.base), GprSet::with)
    }

    /// Rules out a return address below the stack pointer, and a stack pointer that is stored outside the frame, which
    /// is another fiber's.
    fn is_possible(&self) -> bool {
        match self.stack {
            CallersStack { base: Gpr::SP, slot: None, plus } => plus >= 8,
            CallersStack { base, slot, .. } => slot.is_none() || base == Gpr::SP || FOLLOWED.contains(&base),
        }
    }

    fn undo(mut self, change: Move) -> Option<Self> {
        let after = self.stack;
        self.stack = match change {
            Move::Copy { to, from } if to == after.base => after.rebased(from.register, from.offset)?,
            Move::Load { to, from } if to == after.base && after.slot.is_none() => {
                CallersStack { base: from.register, slot: Some(from.offset), ..after }
            }
            Move::Store { to, from } if to.register == after.base && after.slot == Some(to.offset) => {
                CallersStack::at(from, after.plus)
            }
            _ if writes(change, after.base) => return None,
            _ => after,
        };
        // Saves made relative to another register were not noticed. But a slot below the stack pointer does not exist
        // yet, so its register must still be in place.
        let top = self.stack.distance_to(Gpr::SP.plus(0)).filter(|_| after.base != Gpr::SP);
        for (register, kept) in FOLLOWED.into_iter().zip(&mut self.kept) {
            *kept = match (change, *kept) {
                (_, Custody::At(slot)) if top.is_some_and(|top| slot < top) => Custody::InPlace,
                (Move::Load { to, from }, Custody::InPlace) if to == register => {
                    self.stack.distance_to(from).map_or(Custody::Lost, Custody::At)
                }
                (Move::Store { to, from }, Custody::At(slot)) if self.stack.distance_to(to) == Some(slot) => {
                    if from == register { Custody::InPlace } else { Custody::Lost }
                }
                (_, Custody::InPlace) if writes(change, register) => Custody::Lost,
                (_, same) => same,
            };
        }
        Some(self)
    }

    fn apply(mut self, change: Move) -> Option<Self> {
        let before = self.stack;
        for (register, kept) in FOLLOWED.into_iter().zip(&mut self.kept) {
            *kept = match (change, *kept) {
                (Move::Store { to, from }, Custody::InPlace) if from == register => {
                    before.distance_to(to).map_or(Custody::InPlace, Custody::At)
                }
                (Move::Load { to, from }, Custody::At(slot))
                    if to == register && before.distance_to(from) == Some(slot) =>
                {
                    Custody::InPlace
                }
                (_, Custody::InPlace) if writes(change, register) => Custody::Lost,
                (_, same) => same,
            };
        }
        self.stack = match change {
            Move::Copy { to, from } if from.register == before.base && (to == before.base || to == Gpr::SP) => {
                before.rebased(to, from.offset.checked_neg()?)?
            }
            _ if writes(change, before.base) => return None,
            _ => before,
        };
        Some(self)
    }

    pub fn rule(self) -> Rule {
        const DWARF_NUMBERS: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
        let CallersStack { base, slot, plus } = self.stack;
        let Some(register) = Register::from_dwarf(DWARF_NUMBERS[usize::from(base.0) % 16]) else {
            return Rule::Missing;
        };
        let cfa = slot.map_or(Cfa::Offset(register, plus), |slot| Cfa::BeyondStoredAt(register, slot, plus));
        let top = self.stack.distance_to(Gpr::SP.plus(0)).unwrap_or(i32::MIN);
        let [bp, bx] = self.kept.map(|kept| match kept {
            Custody::InPlace => Saved::Unchanged,
            // The unwind step would take a slot below the stack pointer for one that was already popped.
            Custody::At(slot) if slot % 8 == 0 && slot >= top => {
                (slot / 8).try_into().map_or(Saved::Lost, Saved::FromCfa)
            }
            _ => Saved::Lost,
        });
        Rule::Derived { cfa, bp, bx }
    }
}

fn writes(change: Move, register: Gpr) -> bool {
    match change {
        Move::Copy { to, .. } | Move::Load { to, .. } => to == register,
        Move::Store { .. } => false,
        Move::Overwrite(registers) => registers.has(register),
    }
}
