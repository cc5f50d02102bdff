//! Which processes are targets. Every possible pid has two bits, so that marks can never overflow.

use crate::config::PID_LIMIT;

/// A process that is sampled, as its children will be.
pub const MARK_TARGET: u8 = 1;
/// A thread that is not sampled, though the processes that it starts will be.
pub const MARK_PARENT: u8 = 3;

const PIDS_IN_A_WORD: u32 = 32;
pub const MARK_WORDS: u32 = PID_LIMIT / PIDS_IN_A_WORD;

/// Where a pid's mark is.
#[derive(Clone, Copy)]
pub struct MarkPlace {
    pub word: u32,
    shift: u32,
}

impl MarkPlace {
    #[inline(always)]
    pub fn of(pid: u32) -> Self {
        Self { word: pid / PIDS_IN_A_WORD, shift: pid % PIDS_IN_A_WORD * 2 }
    }

    /// If the kernel and the agent mark a new child at the same moment, both add `MARK_TARGET`. So twice that reads as
    /// a target too.
    #[inline(always)]
    pub fn read(self, word: u64) -> u8 {
        let mark = self.bits(word) as u8;
        if mark == 2 * MARK_TARGET { MARK_TARGET } else { mark }
    }

    /// What to add to the word to give it this mark. Adding is the one atomic operation that Linux 5.10 has.
    #[inline(always)]
    pub fn change(self, word: u64, mark: u8) -> u64 {
        u64::from(mark).wrapping_sub(self.bits(word)) << self.shift
    }

    #[inline(always)]
    fn bits(self, word: u64) -> u64 {
        word >> self.shift & 3
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_leaves_the_neighbours_alone_even_if_it_is_made_twice() {
        let (places, mut word) = ([61, 62, 63].map(MarkPlace::of), 0_u64);
        for (place, mark) in [(0, MARK_PARENT), (1, MARK_PARENT), (2, MARK_TARGET), (1, 0)] {
            word = word.wrapping_add(places[place].change(word, mark));
        }
        assert_eq!(places.map(|place| place.read(word)), [MARK_PARENT, 0, MARK_TARGET]);
        word += 2 * places[1].change(word, MARK_TARGET);
        assert_eq!(places.map(|place| place.read(word)), [MARK_PARENT, MARK_TARGET, MARK_TARGET]);
        assert_eq!(places[1].read(word.wrapping_add(places[1].change(word, 0))), 0);
    }
}
