//! The registers of x86-64.

use crate::arch::Register;
use crate::arch::registers::RegisterLayout;

/// Fifteen general registers, the system call's number, and what an interrupt pushes.
pub const LAYOUT: RegisterLayout = RegisterLayout { words: 21, ip: 16, sp: 19, perf_numbers: &PERF_NUMBERS };
pub const CODE_SEGMENT: usize = 17;

#[rustfmt::skip]
const PERF_NUMBERS: [(u8, u8); 17] = [
    // ax, bx, cx, dx, si, di, bp, sp and ip
    (0, 10), (1, 5), (2, 11), (3, 12), (4, 13), (5, 14), (6, 4), (7, 19), (8, 16),
    // r8 to r15
    (16, 9), (17, 8), (18, 7), (19, 6), (20, 3), (21, 2), (22, 1), (23, 0),
];

impl Register {
    pub const AX: Self = Self(10);
    pub const BP: Self = Self(4);
    pub const BX: Self = Self(5);
    pub const CX: Self = Self(11);
    pub const DI: Self = Self(14);
    pub const R13: Self = Self(2);
    pub const R14: Self = Self(1);
    pub const R15: Self = Self(0);
    pub const SP: Self = Self(15);

    /// One of r8 to r15, by the three bits that an instruction has for it.
    #[inline(always)]
    pub fn numbered_from_r8(bits: u8) -> Self {
        Self(match bits & 7 {
            low @ 0..4 => 9 - low,
            high => 7 - high,
        })
    }

    pub fn from_dwarf(number: u16) -> Option<Self> {
        const PLACES: [u8; 16] = [10, 12, 11, 5, 13, 14, 4, 15, 9, 8, 7, 6, 3, 2, 1, 0];
        PLACES.get(usize::from(number)).copied().map(Self)
    }
}
