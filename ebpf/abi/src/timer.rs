//! How much time a sample of the timer stands for. A late or throttled timer skips beats without saying so.

use bytemuck::{Pod, Zeroable};

/// A longer silence is taken for a machine that was suspended, and charged to nobody.
const LONGEST_SILENCE_NANOS: u64 = 2_000_000_000;
/// Throttling ends at the scheduler's next tick, which on a busy CPU is at most this far off.
const LONGEST_TICK_NANOS: u64 = 10_000_000;

/// Of one CPU's timer.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct TimerAccount {
    pub period: u64,
    /// How much of its running time has been handed out as periods.
    charged: u64,
    /// The stint during which the kernel throttled it at its last beat; 0 if it did not.
    throttled_in: u64,
    /// Whether the kernel keeps the time that a hypervisor steals out of its CPU accounting.
    steal_is_accounted: u64,
}

impl TimerAccount {
    pub fn new(period: u64, steal_is_accounted: bool) -> Self {
        Self { period, charged: 0, throttled_in: 0, steal_is_accounted: steal_is_accounted.into() }
    }

    /// The period of a beat, with the beats that were skipped while the kernel charged the same task. `stint` gives a
    /// number other than 0, which stays the same for as long as the current task stays on the CPU.
    #[inline(always)]
    pub fn beat(&mut self, running: u64, is_throttled: bool, stint: impl Fn() -> u64) -> u64 {
        let stint = if is_throttled || self.throttled_in != 0 { stint() } else { 0 };
        let was_throttled_in = core::mem::replace(&mut self.throttled_in, if is_throttled { stint } else { 0 });
        let silence = match (was_throttled_in, self.steal_is_accounted != 0) {
            // Only a CPU that stood still is late, so the task that was on it is on it still.
            (0, false) => LONGEST_SILENCE_NANOS,
            (0, true) => 0,
            (throttled_in, false) if throttled_in == stint => LONGEST_SILENCE_NANOS,
            // Past a tick, the time was stolen, or the CPU may have been idle, when it has no ticks.
            _ => LONGEST_TICK_NANOS,
        };
        let elapsed = running.wrapping_sub(self.charged);
        // Up to one period more is left over from the last beat.
        if silence == 0 || elapsed > 2 * self.period + silence {
            self.charged = running;
            return self.period;
        }
        let charged = (elapsed.checked_div(self.period).unwrap_or(1) * self.period).max(self.period);
        self.charged = running.min(self.charged + charged);
        charged
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: u64 = 1_000_000;

    /// In milliseconds, the period of a beat that comes so long after one in stint 1.
    fn period_after(silence: u64, was_throttled: bool, stint: u64, steal_is_accounted: bool) -> u64 {
        let mut timer = TimerAccount::new(MILLISECOND, steal_is_accounted);
        assert_eq!(timer.beat(MILLISECOND, was_throttled, || 1), MILLISECOND);
        timer.beat((1 + silence) * MILLISECOND, false, || stint) / MILLISECOND
    }

    #[test]
    fn a_pause_of_the_cpu_is_charged_as_the_kernel_charges_it() {
        for was_throttled in [false, true] {
            assert_eq!(period_after(300, was_throttled, 1, false), 300);
            assert_eq!(period_after(300, was_throttled, 1, true), 1);
            assert_eq!(period_after(60_000, was_throttled, 1, false), 1);
        }
    }

    #[test]
    fn throttled_beats_are_made_up_but_not_those_of_an_idle_cpu() {
        for steal_is_accounted in [false, true] {
            assert_eq!(period_after(4, true, 2, steal_is_accounted), 4);
            assert_eq!(period_after(40, true, 2, steal_is_accounted), 1);
        }
    }
}
