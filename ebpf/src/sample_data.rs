//! What the kernel knows of a sample beyond the program's context: `struct perf_sample_data`.

use hotspur_abi::config::{FEATURE_WEIGHT, FEATURE_WEIGHT_STRUCT, KernelOffsets};
use hotspur_abi::sample::SampleHeader;

use crate::kernel::{monotonic_time, read};
use crate::maps::offsets;

const PERF_SAMPLE_TIME: u64 = 1 << 2;
const PERF_SAMPLE_WEIGHT: u64 = 1 << 14;
const PERF_SAMPLE_DATA_SRC: u64 = 1 << 15;
const PERF_SAMPLE_WEIGHT_STRUCT: u64 = 1 << 24;

#[derive(Clone, Copy)]
pub struct SampleData(pub u64);

impl SampleData {
    /// The context has the period too. Reading it here means that a machine without a PMU, where no sample
    /// has a weight, still tests the way to the weights.
    #[inline(always)]
    pub fn period(self) -> u64 {
        self.word(offsets().sample_period)
    }

    /// Newer kernels have stamped the sample, and with it its stack copy, before the program runs.
    #[inline(always)]
    pub fn time(self) -> u64 {
        let flags = offsets().sample_flags;
        let is_stamped = flags != KernelOffsets::ABSENT && self.word(flags) & PERF_SAMPLE_TIME != 0;
        if is_stamped { self.word(offsets().sample_time) } else { monotonic_time() }
    }

    #[inline(always)]
    pub fn fill_in_weight(self, header: &mut SampleHeader) {
        (header.weight, header.data_source) = (0, 0);
        if header.features & FEATURE_WEIGHT == 0 {
            return;
        }
        // A field without its flag is uninitialised.
        let flags = offsets().sample_flags;
        let filled = if flags == KernelOffsets::ABSENT { u64::MAX } else { self.word(flags) };
        if filled & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT) != 0 {
            let mask = if header.features & FEATURE_WEIGHT_STRUCT != 0 { u32::MAX.into() } else { u64::MAX };
            header.weight = self.word(offsets().sample_weight) & mask;
        }
        if filled & PERF_SAMPLE_DATA_SRC != 0 {
            header.data_source = self.word(offsets().sample_data_source);
        }
    }

    #[inline(always)]
    fn word(self, offset: u32) -> u64 {
        read(self.0 + u64::from(offset)).unwrap_or(0)
    }
}
