//! Bounds the memory of profiles that are being collected.

use std::sync::LazyLock;

use crate::{Location, Marker, Profile, Sample, StackKey};

/// Room for distinct stacks. Past it a sample loses its stack and labels, but still counts.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub stacks: usize,
    pub frames: usize,
    /// Distinct blocks and edges.
    pub branches: usize,
}

impl Budget {
    /// Adds the sample. Returns false if there was no room for its stack, so that it went to `[overflow]`.
    pub fn add(&mut self, profile: &mut Profile, sample: &Sample) -> bool {
        if !sample.branches.is_empty() {
            let branches = profile.branches.entry(sample.event.name.clone()).or_default();
            sample.branches.iter().for_each(|branch| branches.add(branch, &mut self.branches));
        }
        let samples = profile.event_mut(&sample.event);
        // A further bucket of weights is stored with a copy of its stack, so it takes as much room as a new one.
        if let Some(totals) = samples.stacks.get_mut(&sample.key)
            && totals.weights.has_buckets_of(&sample.totals.weights)
        {
            *totals += &sample.totals;
            return true;
        }
        let left = self.stacks.checked_sub(1).zip(self.frames.checked_sub(sample.key.stack.len()));
        if let Some((stacks, frames)) = left {
            (self.stacks, self.frames) = (stacks, frames);
        }
        samples.add(if left.is_some() { sample.key.clone() } else { overflow_key() }, &sample.totals);
        left.is_some()
    }
}

fn overflow_key() -> StackKey {
    static KEY: LazyLock<StackKey> = LazyLock::new(|| StackKey {
        stack: [Location::marker(Marker::Overflow), Location::truncated()].into(),
        labels: [].into(),
    });
    KEY.clone()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::{key, sample};

    #[test]
    fn past_either_bound_new_stacks_overflow_and_totals_stay() {
        for (stacks, frames) in [(2, 100), (100, 5)] {
            let mut budget = Budget { stacks, frames, branches: 0 };
            let mut profile = Profile::default();
            let kept = ["main a", "main b", "main c", "main d", "main a"]
                .map(|stack| budget.add(&mut profile, &sample("app", stack, 1)));

            assert_eq!(kept, [true, true, false, false, true]);
            let samples = &profile.events[0];
            assert_eq!((samples.stacks[&key("main a")].samples, samples.stacks[&overflow_key()].samples), (2, 2));
            assert_eq!((samples.stacks.len(), samples.totals().samples), (3, 5));
        }
    }
}
