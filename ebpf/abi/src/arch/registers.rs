//! The registers of an interrupted task.

use bytemuck::{Pod, Zeroable};

use super::{Processor, aarch64, x86_64};

/// The kernel's `struct pt_regs`, and whose it is.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Registers {
    /// The general registers come first, by [`Register`].
    words: [u64; aarch64::LAYOUT.words],
    processor: u32,
    /// How many bits of an address the kernel uses. On arm64, a return address has its signature in the others.
    pub address_bits: u32,
}

/// A general register, by its place in [`Registers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub(super) u8);

/// Where a processor's `pt_regs` has what, as indexes of words.
pub(super) struct RegisterLayout {
    pub words: usize,
    pub ip: usize,
    pub sp: usize,
    /// perf's number for each register that is needed, with its index.
    pub perf_numbers: &'static [(u8, u8)],
}

impl Processor {
    #[inline(always)]
    const fn layout(self) -> RegisterLayout {
        match self {
            Self::X86_64 => x86_64::LAYOUT,
            Self::Aarch64 => aarch64::LAYOUT,
        }
    }

    /// For `sample_regs_user`.
    pub fn perf_registers(self) -> u64 {
        self.layout().perf_numbers.iter().map(|(number, _)| 1 << number).sum()
    }
}

impl Registers {
    /// What the kernels of all large distributions give a program.
    const USUAL_ADDRESS_BITS: u32 = 48;

    /// With all other registers 0.
    pub fn new(processor: Processor, ip: u64, sp: u64) -> Self {
        let mut registers =
            Self { processor: processor as u32, address_bits: Self::USUAL_ADDRESS_BITS, ..Self::zeroed() };
        (registers.words[processor.layout().ip], registers.words[processor.layout().sp]) = (ip, sp);
        registers
    }

    pub fn with(mut self, register: Register, value: u64) -> Self {
        self.words[usize::from(register.0)] = value;
        self
    }

    /// From a sample's registers, which `get` looks up by perf's numbers. Only the two pointers must be there.
    pub fn from_perf(processor: Processor, get: impl Fn(u64) -> Option<u64>) -> Option<Self> {
        let (layout, mut registers) = (processor.layout(), Self::new(processor, 0, 0));
        for &(number, index) in layout.perf_numbers {
            let is_optional = ![layout.ip, layout.sp].contains(&index.into());
            registers.words[usize::from(index)] = get(number.into()).or(is_optional.then_some(0))?;
        }
        Some(registers)
    }

    /// The reverse of [`Self::words`]. Their number tells the processor.
    pub fn from_words(words: &[u64]) -> Option<Self> {
        let processor = [Processor::X86_64, Processor::Aarch64].into_iter().find(|it| it.layout().words == words.len());
        let mut registers = Self::new(processor?, 0, 0);
        registers.words_mut().copy_from_slice(words);
        Some(registers)
    }

    pub fn words(&self) -> &[u64] {
        &self.words[..self.processor().layout().words]
    }

    #[inline(always)]
    pub fn words_mut(&mut self) -> &mut [u64] {
        let len = self.processor().layout().words;
        &mut self.words[..len]
    }

    /// A constant in a kernel program, which thus has no code for the other processor.
    #[inline(always)]
    pub fn processor(&self) -> Processor {
        match self.processor {
            _ if cfg!(target_arch = "bpf") => Processor::NATIVE,
            0 => Processor::X86_64,
            _ => Processor::Aarch64,
        }
    }

    #[inline(always)]
    pub fn ip(&self) -> u64 {
        self.words[self.processor().layout().ip]
    }

    #[inline(always)]
    pub fn sp(&self) -> u64 {
        self.words[self.processor().layout().sp]
    }

    #[inline(always)]
    pub fn get(&self, register: Register) -> u64 {
        self.words[usize::from(register.0) % 32]
    }

    /// The two registers in which PHP's loop keeps these.
    #[inline(always)]
    pub fn php_frame_and_instruction(&self) -> [u64; 2] {
        match self.processor() {
            Processor::X86_64 => [self.get(Register::R14), self.get(Register::R15)],
            Processor::Aarch64 => [self.get(Register::x(27)), self.get(Register::x(28))],
        }
    }

    #[inline(always)]
    pub fn is_user_mode(&self) -> bool {
        match self.processor() {
            Processor::X86_64 => self.words[x86_64::CODE_SEGMENT] & 3 != 0,
            Processor::Aarch64 => self.words[aarch64::PROCESSOR_STATE] & 15 == 0,
        }
    }

    /// A return address without the signature that arm64's pointer authentication may have given it.
    #[inline(always)]
    pub fn unsigned(&self, address: u64) -> u64 {
        match self.processor() {
            Processor::X86_64 => address,
            Processor::Aarch64 => address & !(u64::MAX << (self.address_bits % 64)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn perfs_numbers_lead_to_the_right_registers() {
        assert_eq!([Processor::X86_64, Processor::Aarch64].map(Processor::perf_registers), [0xff_01ff, 0x1_ffff_ffff]);
        let x86 = Registers::from_perf(Processor::X86_64, |number| Some(100 + number)).unwrap();
        assert_eq!([x86.ip(), x86.sp(), x86.get(Register::BP), x86.get(Register::R13)], [108, 107, 106, 121]);
        let arm = Registers::from_perf(Processor::Aarch64, |number| Some(100 + number)).unwrap();
        assert_eq!([arm.ip(), arm.sp(), arm.get(Register::X29), arm.get(Register::x(3))], [132, 131, 129, 103]);
        assert!(Registers::from_perf(Processor::Aarch64, |number| (number != 31).then_some(1)).is_none());

        let stored = [x86, arm].map(|registers| Registers::from_words(registers.words()).unwrap());
        assert_eq!(stored.map(|it| (it.processor(), it.ip())), [(Processor::X86_64, 108), (Processor::Aarch64, 132)]);
    }
}
