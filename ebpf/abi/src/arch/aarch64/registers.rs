//! The registers of arm64.

use crate::arch::Register;
use crate::arch::registers::RegisterLayout;

/// x0 to x30, the stack pointer, the program counter and the state. perf numbers them in the same order.
pub const LAYOUT: RegisterLayout = RegisterLayout { words: 34, ip: 32, sp: 31, perf_numbers: &PERF_NUMBERS };
pub const PROCESSOR_STATE: usize = 33;

const PERF_NUMBERS: [(u8, u8); 33] = {
    let (mut numbers, mut index) = ([(0, 0); 33], 0);
    while index < numbers.len() {
        numbers[index] = (index as u8, index as u8);
        index += 1;
    }
    numbers
};

impl Register {
    /// The frame pointer.
    pub const X29: Self = Self(29);
    /// The link register, in which a call leaves its return address.
    pub const X30: Self = Self(30);
    pub const XSP: Self = Self(31);

    /// By the five bits that an instruction has for it, which are also its number in DWARF.
    #[inline(always)]
    pub const fn x(bits: u32) -> Self {
        Self(bits as u8 & 31)
    }
}
