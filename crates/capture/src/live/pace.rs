//! Decides how often the rings are emptied. At a low rate, waking up costs more than the samples do. But a function's
//! name must be read before its runtime frees it.

use hotspur_pipeline::{Batch, InterpreterFailure};

use crate::sampling::DrainPace;

const FEW_SAMPLES: usize = 64;
const BATCHES_UNTIL_CALM: u32 = 8;
/// Extra wake-ups are in proportion to the names lost, so a rare loss costs little.
const EAGER_BATCHES_PER_LOSS: u64 = 5;
const MAX_EAGER_BATCHES: u64 = 100;

#[derive(Default)]
pub struct Pacer {
    quiet_batches: u32,
    eager_batches: u64,
}

impl Pacer {
    /// Takes in a batch, and gives the pace after it. An interpreter may free a function at any time, so a batch with
    /// interpreted frames never counts as quiet.
    pub fn after(&mut self, batch: &Batch, is_hurried: bool) -> DrainPace {
        let mut frames = batch.samples.iter().flat_map(|(_, sample)| sample.key.stack.iter());
        let is_quiet = !is_hurried && batch.samples.len() <= FEW_SAMPLES && frames.all(|it| it.language().is_none());
        self.quiet_batches = if is_quiet { self.quiet_batches.saturating_add(1) } else { 0 };

        let freed = batch.interpreter_failures.iter().filter(|((_, why), _)| *why == InterpreterFailure::Freed);
        let earned = EAGER_BATCHES_PER_LOSS * freed.map(|(_, samples)| samples).sum::<u64>();
        self.eager_batches = MAX_EAGER_BATCHES.min(self.eager_batches.saturating_sub(1) + earned);

        match (self.eager_batches, self.quiet_batches) {
            (1.., _) => DrainPace::Eager,
            (0, BATCHES_UNTIL_CALM..) => DrainPace::Calm,
            (0, _) => DrainPace::Usual,
        }
    }
}

#[cfg(test)]
mod tests {
    use hotspur_profile::Language;

    use super::*;

    /// How many batches are eager, from one with these failures on.
    fn eager_batches(why: InterpreterFailure, samples: u64) -> usize {
        let (mut pacer, mut batch) = (Pacer::default(), Batch::default());
        batch.interpreter_failures.insert((Language::Java, why), samples);
        let paces = std::iter::repeat_with(|| pacer.after(&std::mem::take(&mut batch), true));
        paces.take_while(|pace| *pace == DrainPace::Eager).count()
    }

    #[test]
    fn only_names_that_were_read_too_late_quicken_the_pace_and_not_for_ever() {
        assert_eq!([1, 3, 9999].map(|samples| eager_batches(InterpreterFailure::Freed, samples)), [5, 15, 100]);
        assert_eq!(eager_batches(InterpreterFailure::Denied, 9999), 0);
    }
}
