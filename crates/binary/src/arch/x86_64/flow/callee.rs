//! What can be told of a called function by following its jumps.

use rustc_hash::{FxHashMap, FxHashSet};

use super::operation::{Exit, GprSet, OperationReader};
use super::state::FlowState;
use crate::arch::callees::{is_last_call, merged};
use crate::arch::x86_64::stubs::plt_stub;
use crate::{CallReach, Image};

/// The most instructions followed in one function. Nothing is concluded about a larger one.
const MAX_OPERATIONS: usize = 8192;
/// The instructions that may be read in all callees of a piece of code, for each byte of the piece.
const OPERATIONS_PER_BYTE: usize = 32;
const MAX_CALL_DEPTH: u32 = 3;
/// `call [base + index + displacement]` with its prefix, which is the longest.
const MAX_CALL_BYTES: u64 = 8;

#[derive(Clone, Copy, Default)]
pub struct Callee {
    /// False if that is not known.
    pub returns: bool,
    /// The registers that it or its callees may write. `None` if some of that code cannot be found.
    pub writes: Option<GprSet>,
}

pub struct Callees<'image> {
    image: &'image Image,
    may_return: FxHashMap<u64, bool>,
    reader: OperationReader<'image>,
    known: FxHashMap<u64, Callee>,
}

impl<'image> Callees<'image> {
    pub fn new(image: &'image Image, piece_bytes: usize) -> Self {
        Self {
            image,
            may_return: FxHashMap::default(),
            reader: OperationReader::new(image, OPERATIONS_PER_BYTE * piece_bytes),
            known: FxHashMap::default(),
        }
    }

    pub fn at(&mut self, entry: u64) -> Callee {
        self.follow(entry, MAX_CALL_DEPTH)
    }

    pub fn is_import(&self, entry: u64) -> bool {
        plt_stub(self.image, entry).is_some()
    }

    /// Whether every path is seen to end in a trap, a loop, or a function that is known not to return.
    pub fn never_returns(&mut self, entry: u64) -> bool {
        !self.may_return(entry, MAX_CALL_DEPTH)
    }

    fn may_return(&mut self, entry: u64, depth: u32) -> bool {
        if let Some(known) = self.may_return.get(&entry) {
            return *known;
        }
        let (mut pending, mut seen, mut may_return) =
            (vec![(entry, Some(FlowState::BARE))], FxHashSet::default(), false);
        while !may_return && let Some((address, state)) = pending.pop() {
            if !seen.insert(address) {
                continue;
            }
            let Some(operation) = self.reader.at(address).filter(|_| seen.len() <= MAX_OPERATIONS) else { return true };
            match operation.exit {
                // A `ret` with the frame still on the stack belongs to the next function: we ran past a call that never
                // returns.
                Exit::Return => may_return = state.is_none_or(|it| !it.stack.contradicts(FlowState::BARE.stack)),
                Exit::ComputedJump => may_return = true,
                Exit::ImportJump => {
                    may_return = !plt_stub(self.image, address).is_some_and(|stub| is_last_call(&stub.name))
                }
                Exit::Call(target) if depth > 0 && !self.may_return(target, depth - 1) => {}
                _ => {
                    let after = state.and_then(|it| it.after(&operation));
                    pending.extend(operation.jump().into_iter().chain(operation.next()).map(|later| (later, after)));
                }
            }
        }
        self.may_return.insert(entry, may_return);
        may_return
    }

    fn follow(&mut self, entry: u64, depth: u32) -> Callee {
        if let Some(known) = self.known.get(&entry) {
            return *known;
        }
        let (mut pending, mut seen) = (vec![entry], FxHashSet::default());
        let mut callee = Callee { returns: false, writes: Some(GprSet::NONE) };
        while let Some(address) = pending.pop()
            && !(callee.returns && callee.writes.is_none())
        {
            if !seen.insert(address) {
                continue;
            }
            let Some(operation) = self.reader.at(address).filter(|_| seen.len() <= MAX_OPERATIONS) else {
                callee.writes = None;
                break;
            };
            let inner = match operation.exit {
                Exit::Call(target) if depth > 0 => self.follow(target, depth - 1),
                Exit::ComputedCall => Callee { returns: true, writes: None },
                Exit::Call(_) | Exit::OutsideCall | Exit::ComputedJump | Exit::ImportJump => Callee::default(),
                _ => Callee { returns: true, writes: Some(operation.written()) },
            };
            callee.returns |= operation.exit == Exit::Return;
            callee.writes =
                callee.writes.zip(inner.writes).filter(|_| inner.returns).map(|(own, more)| own.union(more));
            pending.extend(operation.jump().into_iter().chain(operation.next().filter(|_| inner.returns)));
        }
        self.known.insert(entry, callee);
        callee
    }
}

/// The code that the call before `return_address` can lead to by jumps alone, in link-time addresses.
pub fn call_reach(image: &Image, return_address: u64) -> CallReach {
    let mut reader = OperationReader::new(image, MAX_OPERATIONS);
    let starts = (2..=MAX_CALL_BYTES).filter_map(|len| return_address.checked_sub(len));
    let calls = starts.filter_map(|start| reader.at(start)).filter(|it| it.is_call() && it.end() == return_address);
    let mut pending = Vec::new();
    for call in calls {
        let Exit::Call(target) = call.exit else { return CallReach::Anywhere };
        pending.push(target);
    }
    let (mut seen, mut code) = (FxHashSet::default(), Vec::new());
    while let Some(address) = pending.pop() {
        match seen.insert(address).then(|| reader.at(address)).flatten() {
            Some(operation) if matches!(operation.exit, Exit::ComputedJump | Exit::ImportJump) => {
                return CallReach::Anywhere;
            }
            Some(operation) => {
                code.push(address..address.saturating_add(operation.len.into()));
                pending.extend(operation.jump().into_iter().chain(operation.next()));
            }
            None if reader.is_spent() => return CallReach::Anywhere,
            None => {}
        }
    }
    CallReach::Within(merged(code))
}
