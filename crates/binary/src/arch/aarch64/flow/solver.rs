//! Works out where the return address is at each instruction, wherever the code leaves no doubt.
//!
//! Code is read forwards from a place with a supposed state, along all its jumps. That is a *trial*. It is dropped whole
//! if any path shows the state to be wrong, as a `ret` with something left on the stack does. A trial stops at calls,
//! since one may never return, and what follows it is then other code. So that gets a trial of its own.

use std::collections::BTreeMap;

use hotspur_abi::arch::{PackedRule, Rule};
use rustc_hash::{FxHashMap, FxHashSet};

use super::callee::ArmCallees;
use super::state::ArmState;
use crate::arch::aarch64::instruction::{ArmOp, INSTRUCTION_BYTES, Xreg};
use crate::arch::callees::is_named_entry;
use crate::{Image, Symbols};

/// For each instruction of the piece, how many may be read in all trials, and as many in callees.
const BUDGET_PER_OPERATION: usize = 64;
const LEAST_BUDGET: usize = 4096;
/// The most that one trial reads outside the piece, only to see if its state holds up.
const MAX_FAR_OPERATIONS: usize = 256;
/// The registers through which stubs and tail calls jump.
const TAIL_CALL_REGISTERS: [Xreg; 2] = [Xreg(16), Xreg(17)];

/// Why a trial starts with its state.
#[derive(Clone, Copy, PartialEq)]
enum Premise {
    /// A symbol or a call says that a function starts here.
    Entry,
    /// The call before it returns.
    Continuation,
    /// Nothing leads here, so a function may start here.
    GuessedEntry,
    /// Or it may be a case of a `switch`, or a handler of exceptions, in the frame of the code before it.
    GuessedFrame,
}

/// What a trial has found so far.
#[derive(Default)]
struct Trial {
    pending: Vec<(u64, ArmState)>,
    joins: FxHashMap<u64, ArmState>,
    rules: Vec<(usize, PackedRule)>,
    /// The states after its calls and its jumps through registers, by the next address.
    exits: Vec<(u64, ArmState)>,
    far_operations: usize,
    /// A path has returned, or has met known code in the same state.
    is_confirmed: bool,
    /// The instructions that a path has reached after it lost the way to the caller.
    withdrawn: FxHashSet<usize>,
    /// A path has come to a call or a trap.
    has_stopped: bool,
}

pub struct ArmSolver<'a> {
    image: &'a Image,
    symbols: &'a Symbols,
    callees: ArmCallees<'a>,
    start: u64,
    code: &'a [ArmOp],
    /// For each instruction, whether paths may meet there. Only those have their state kept, in `joins`.
    is_join: Vec<bool>,
    joins: FxHashMap<u64, ArmState>,
    rules: Vec<PackedRule>,
    exits: FxHashMap<u64, ArmState>,
    /// The addresses after calls that are still to be tried, and those where the call was found to return.
    untried: BTreeMap<u64, ArmState>,
    continued: FxHashSet<u64>,
    budget: usize,
}

impl<'a> ArmSolver<'a> {
    /// Gives a rule for each instruction of `code`, which begins at `start`. `named` are the known starts of functions.
    pub fn solve(
        image: &'a Image,
        symbols: &'a Symbols,
        start: u64,
        code: &'a [ArmOp],
        named: &[u64],
    ) -> Vec<PackedRule> {
        let budget = LEAST_BUDGET + BUDGET_PER_OPERATION * code.len();
        let mut solver = Self {
            image,
            symbols,
            callees: ArmCallees::new(image, budget),
            start,
            code,
            is_join: Vec::from_iter((0..code.len()).map(|index| is_head(code, index))),
            joins: FxHashMap::default(),
            rules: vec![Rule::Missing.pack(); code.len()],
            exits: FxHashMap::default(),
            untried: BTreeMap::new(),
            continued: FxHashSet::default(),
            budget,
        };
        let called = code.iter().filter_map(|op| if let ArmOp::Call(target) = op { Some(*target) } else { None });
        let entries =
            Vec::from_iter(named.iter().copied().chain(called).filter(|entry| solver.index(*entry).is_some()));
        for address in code.iter().filter_map(|op| op.jump()).chain(entries.iter().copied()) {
            solver.index(address).into_iter().for_each(|index| solver.is_join[index] = true);
        }
        let mut tried = FxHashSet::default();
        for entry in entries.into_iter().filter(|entry| tried.insert(*entry)) {
            solver.attempt(entry, ArmState::ENTERED, Premise::Entry);
        }
        solver.guess_the_rest();
        solver.rules
    }

    fn index(&self, address: u64) -> Option<usize> {
        let offset = address.checked_sub(self.start).filter(|offset| offset.is_multiple_of(INSTRUCTION_BYTES))?;
        usize::try_from(offset / INSTRUCTION_BYTES).ok().filter(|index| *index < self.code.len())
    }

    fn guess_the_rest(&mut self) {
        let (mut at_table, mut at_call) = (None, None);
        for index in 0..self.code.len() {
            self.continue_after_calls();
            let address = self.start + index as u64 * INSTRUCTION_BYTES;
            if let Some(state) = self.exits.get(&address).filter(|state| !state.is_bare()) {
                *if self.code[index - 1].is_call() { &mut at_call } else { &mut at_table } = Some(state.frame_only());
            }
            if self.rules[index] == Rule::Missing.pack() && is_head(self.code, index) {
                let frames = [at_table, at_call].into_iter().flatten();
                let mut frames = frames.clone().chain(frames.map(ArmState::without_stack_pointer));
                _ = self.attempt(address, ArmState::ENTERED, Premise::GuessedEntry)
                    || frames.any(|frame| self.attempt(address, frame, Premise::GuessedFrame));
            }
        }
        self.continue_after_calls();
    }

    fn continue_after_calls(&mut self) {
        while let Some((address, state)) = self.untried.pop_first() {
            if self.attempt(address, state, Premise::Continuation) {
                self.continued.insert(address);
            }
        }
    }

    /// Runs a trial, and keeps what it found if its premise holds up.
    fn attempt(&mut self, start: u64, state: ArmState, premise: Premise) -> bool {
        let mut trial = Trial { pending: vec![(start, state)], ..Trial::default() };
        while let Some((address, state)) = trial.pending.pop() {
            if self.follow(address, state, premise, &mut trial).is_none() {
                return false;
            }
        }
        let holds = trial.is_confirmed
            || match premise {
                Premise::Entry => true,
                Premise::Continuation => trial.has_stopped && !self.follows_last_call(start),
                // It has saved the link register, as only a function's start does.
                Premise::GuessedEntry => trial.exits.iter().any(|(_, state)| state.is_in_body()),
                Premise::GuessedFrame => false,
            };
        if holds {
            self.joins.extend(trial.joins);
            trial.rules.into_iter().for_each(|(index, rule)| self.rules[index] = rule);
            trial.withdrawn.into_iter().for_each(|index| self.rules[index] = Rule::Missing.pack());
            for (next, state) in trial.exits {
                let is_untried = self.index(next).is_some_and(|index| self.code[index - 1].is_call());
                self.untried.extend((is_untried && !self.continued.contains(&next)).then_some((next, state)));
                self.exits.insert(next, state);
            }
        }
        holds
    }

    fn follows_last_call(&mut self, address: u64) -> bool {
        self.index(address - INSTRUCTION_BYTES).is_some_and(|call| self.callees.never_returns(self.code[call]))
    }

    /// Reads one path, and leaves its branches for later. `None` if it refutes the premise.
    fn follow(&mut self, mut address: u64, mut state: ArmState, premise: Premise, trial: &mut Trial) -> Option<()> {
        let mut has_jumped = true;
        loop {
            self.budget = self.budget.checked_sub(1)?;
            let index = self.index(address);
            if index.is_none() {
                trial.far_operations += 1;
                let is_near = self.index(address.wrapping_sub(INSTRUCTION_BYTES)).is_some();
                if (has_jumped || is_near) && is_named_entry(self.symbols, address) {
                    trial.is_confirmed = true;
                    return state.is_bare().then_some(());
                }
                if trial.far_operations > MAX_FAR_OPERATIONS {
                    return Some(());
                }
            }
            if index.map_or(has_jumped, |index| self.is_join[index])
                && !self.join(address, &mut state, premise, trial)?
            {
                return Some(());
            }
            let op = index.map_or_else(|| ArmOp::at(self.image, address), |index| Some(self.code[index]))?;
            let Some(frame) = state.frame() else {
                // Code that switches stacks loses its way back in truth. But so does any guess that is wrong.
                return matches!(premise, Premise::Entry | Premise::Continuation)
                    .then(|| self.withdraw(address, trial));
            };
            if state.is_refuted_by(op) {
                return None;
            }
            trial.rules.extend(index.map(|index| (index, frame.pack())));
            // Such an instruction would hide a wrong guess of the stack pointer.
            let sets_stack_pointer = matches!(op, ArmOp::Add { to: Xreg::SP, from, .. } if from != Xreg::SP);
            if premise == Premise::GuessedFrame && sets_stack_pointer && state.stack_pointer().is_some() {
                return None;
            }
            state.apply(op);
            let next = address + INSTRUCTION_BYTES;
            (address, has_jumped) = (next, false);
            match op {
                ArmOp::Jump(target) => (address, has_jumped) = (target, true),
                ArmOp::Branch(target) => trial.pending.push((target, state)),
                ArmOp::Return(_) => trial.is_confirmed = true,
                ArmOp::JumpTo(register) if TAIL_CALL_REGISTERS.contains(&register) => {
                    trial.is_confirmed = true;
                    return state.is_bare().then_some(());
                }
                ArmOp::JumpTo(_) => {
                    // A table of cases may follow the jump, and a first case that only returns shows that there is no frame.
                    let first_case = index.and_then(|index| {
                        self.code[index + 1..]
                            .iter()
                            .take(16)
                            .find(|op| !matches!(op, ArmOp::Nop | ArmOp::Other { writes: 0 }))
                    });
                    trial.is_confirmed |= state.is_bare() && first_case == Some(&ArmOp::Return(Xreg::LINK));
                    trial.exits.extend(index.map(|_| (next, state)));
                }
                ArmOp::Trap => trial.has_stopped = true,
                ArmOp::Call(_) | ArmOp::CallTo(_) => {
                    trial.has_stopped = true;
                    trial.exits.extend(index.map(|_| (next, state)));
                    // A guessed frame must be confirmed, and that often takes the code after its calls.
                    let goes_on = premise == Premise::GuessedFrame && !self.callees.never_returns(op);
                    if !goes_on && !self.continued.contains(&next) {
                        return Some(());
                    }
                }
                _ => {}
            }
            if !op.goes_on() && !has_jumped {
                return Some(());
            }
        }
    }

    /// Takes back the rules of all that follows. A loop's start may have had one from its first turn.
    fn withdraw(&mut self, address: u64, trial: &mut Trial) {
        let mut pending = vec![address];
        while let Some(address) = pending.pop() {
            let is_own = !self.joins.contains_key(&address) || trial.joins.contains_key(&address);
            if let Some(index) = self.index(address).filter(|index| is_own && trial.withdrawn.insert(*index)) {
                let op = self.code[index];
                self.budget = self.budget.saturating_sub(1);
                pending.extend(
                    op.jump().into_iter().chain((op.goes_on() && !op.is_call()).then_some(address + INSTRUCTION_BYTES)),
                );
            }
        }
    }

    /// Merges a state with that of earlier paths, and tells whether there is anything new to follow. `None` if they
    /// cannot both be true.
    fn join(&self, address: u64, state: &mut ArmState, premise: Premise, trial: &mut Trial) -> Option<bool> {
        let accepted = self.joins.get(&address);
        if let Some(known) = trial.joins.get(&address).or(accepted) {
            let (own_top, known_top) = (state.stack_pointer(), known.stack_pointer());
            let is_unproved = premise == Premise::GuessedFrame && own_top.is_some() && own_top != known_top;
            *state = state.shared_with(known);
            state.frame().filter(|_| !is_unproved)?;
            trial.is_confirmed |= accepted.is_some();
            if state == known {
                return Some(false);
            }
        }
        trial.joins.insert(address, *state);
        Some(true)
    }
}

/// Whether the instruction may be reached other than from the one before it or by a direct jump.
fn is_head(code: &[ArmOp], index: usize) -> bool {
    let before = index.checked_sub(1).map(|before| code[before]);
    before.is_none_or(|op| !op.goes_on() || op.is_call())
        || (code[index] == ArmOp::Landing && before != Some(ArmOp::Landing))
}
