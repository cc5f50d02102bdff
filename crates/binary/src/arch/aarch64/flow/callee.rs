//! What can be told of a called function by following its jumps.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::arch::aarch64::instruction::{ArmOp, INSTRUCTION_BYTES, Xreg};
use crate::arch::aarch64::stubs::plt_stub;
use crate::arch::callees::{is_last_call, merged};
use crate::{CallReach, Image};

/// The most instructions followed in one function. Nothing is concluded about a larger one.
const MAX_OPERATIONS: usize = 8192;
const MAX_CALL_DEPTH: u32 = 3;

pub struct ArmCallees<'image> {
    image: &'image Image,
    may_return: FxHashMap<u64, bool>,
    /// How many more instructions may be read, in all callees together.
    budget: usize,
}

impl<'image> ArmCallees<'image> {
    pub fn new(image: &'image Image, budget: usize) -> Self {
        Self { image, may_return: FxHashMap::default(), budget }
    }

    /// Whether it is a call, and every path of its callee is seen to end in a trap, a loop or another such call.
    pub fn never_returns(&mut self, op: ArmOp) -> bool {
        matches!(op, ArmOp::Call(entry) if !self.may_return(entry, MAX_CALL_DEPTH))
    }

    fn may_return(&mut self, entry: u64, depth: u32) -> bool {
        if let Some(known) = self.may_return.get(&entry) {
            return *known;
        }
        let (mut pending, mut seen, mut may_return) = (vec![entry], FxHashSet::default(), false);
        while !may_return && let Some(address) = pending.pop() {
            if !seen.insert(address) {
                continue;
            }
            let is_affordable = self.budget > 0 && seen.len() <= MAX_OPERATIONS;
            let Some(op) = ArmOp::at(self.image, address).filter(|_| is_affordable) else { return true };
            self.budget -= 1;
            match op {
                ArmOp::Return(_) => may_return = true,
                ArmOp::JumpTo(_) => {
                    may_return = !plt_stub(self.image, address).is_some_and(|it| is_last_call(&it.name))
                }
                _ if op.is_call() && starts_function(self.image, address + INSTRUCTION_BYTES) => {}
                ArmOp::Call(target) if depth > 0 && !self.may_return(target, depth - 1) => {}
                _ => pending.extend(successors(op, address)),
            }
        }
        self.may_return.insert(entry, may_return);
        may_return
    }
}

/// For the address after a call. Only another function would sign or save the link register there.
pub fn starts_function(image: &Image, address: u64) -> bool {
    let mut near = (0..16).map_while(|index| ArmOp::at(image, address.checked_add(index * INSTRUCTION_BYTES)?));
    match near.find(|op| *op != ArmOp::Nop) {
        Some(ArmOp::Store(store)) => store.parts().any(|(register, _)| register == Xreg::LINK),
        other => other == Some(ArmOp::Landing),
    }
}

fn successors(op: ArmOp, address: u64) -> impl Iterator<Item = u64> {
    op.jump().into_iter().chain(op.goes_on().then_some(address + INSTRUCTION_BYTES))
}

/// The code that the call before `return_address` can lead to by jumps alone, in link-time addresses.
pub fn call_reach(image: &Image, return_address: u64) -> CallReach {
    let mut pending = match return_address.checked_sub(INSTRUCTION_BYTES).and_then(|call| ArmOp::at(image, call)) {
        Some(ArmOp::CallTo(_)) => return CallReach::Anywhere,
        Some(ArmOp::Call(target)) => vec![target],
        _ => Vec::new(),
    };
    let (mut seen, mut code) = (FxHashSet::default(), Vec::new());
    while let Some(address) = pending.pop() {
        let Some(op) = seen.insert(address).then(|| ArmOp::at(image, address)).flatten() else { continue };
        if matches!(op, ArmOp::JumpTo(_)) || seen.len() > MAX_OPERATIONS {
            return CallReach::Anywhere;
        }
        code.push(address..address + INSTRUCTION_BYTES);
        pending.extend(successors(op, address));
    }
    CallReach::Within(merged(code))
}
