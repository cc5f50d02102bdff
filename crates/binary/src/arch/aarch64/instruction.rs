//! Decodes what an arm64 instruction does to the flow of control and to the general registers.

use hotspur_abi::arch::Register;

use crate::Image;

pub const INSTRUCTION_BYTES: u64 = 4;
/// The [bits](Xreg::bit) of x0 to x18, which a callee may change.
pub const SCRATCH_REGISTERS: u32 = (1 << 19) - 1;

/// A general register. An instruction's number 31 is the stack pointer in some places, and zero in the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Xreg(pub u8);

impl Xreg {
    pub const FRAME_POINTER: Self = Self(29);
    pub const LINK: Self = Self(30);
    pub const SP: Self = Self(31);
    pub const ZERO: Self = Self(32);

    pub fn register(self) -> Register {
        Register::x(self.0.into())
    }

    /// Its bit in a set of registers. The zero register has none.
    pub fn bit(self) -> u32 {
        1_u32.checked_shl(self.0.into()).unwrap_or(0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ArmOp {
    Nop,
    /// `bti c`, `paciasp` or `pacibsp`, with which a function may start.
    Landing,
    Jump(u64),
    /// A conditional jump.
    Branch(u64),
    Call(u64),
    JumpTo(Xreg),
    CallTo(Xreg),
    Return(Xreg),
    SystemCall,
    /// `brk`, `hlt` or `udf`.
    Trap,
    /// `adr` or `adrp`.
    Address {
        to: Xreg,
        address: u64,
    },
    /// `movz` or `movn`.
    Constant {
        to: Xreg,
        value: u64,
    },
    /// `movk` on 64 bits.
    Insert {
        to: Xreg,
        bits: u16,
        shift: u32,
    },
    /// `add` or `sub` with a constant, or `mov` between registers, on 64 bits.
    Add {
        to: Xreg,
        from: Xreg,
        offset: i64,
    },
    /// `add` or `sub` with a whole register that is not shifted.
    AddRegister {
        to: Xreg,
        from: Xreg,
        amount: Xreg,
        subtracts: bool,
    },
    Load(Transfer),
    Store(Transfer),
    /// A load of 64 bits from an address near the instruction.
    LoadLiteral {
        to: Xreg,
        address: u64,
    },
    /// Anything else, with the [bits](Xreg::bit) of the registers that it may write.
    Other {
        writes: u32,
    },
    /// Not every unassigned encoding is told apart; most are `Other`.
    Invalid,
}

/// A load or a store at a constant distance from a register.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    /// In the order of memory. A vector register counts as [`Xreg::ZERO`].
    pub first: Xreg,
    pub second: Option<Xreg>,
    /// Of each register.
    pub bytes: u8,
    pub base: Xreg,
    /// From the value that the base had before.
    pub offset: i64,
    /// What is added to the base.
    pub base_change: i64,
}

impl Transfer {
    /// Each register, with its distance from the base.
    pub fn parts(self) -> impl Iterator<Item = (Xreg, i64)> {
        [self.first].into_iter().chain(self.second).zip([self.offset, self.offset + i64::from(self.bytes)])
    }
}

/// The instructions in `code`, which starts at `address`, with their addresses.
pub fn decode_all(code: &[u8], address: u64) -> impl Iterator<Item = (u64, ArmOp)> {
    words(code, address).map(|(address, word)| (address, ArmOp::decode(word, address)))
}

pub fn words(code: &[u8], address: u64) -> impl Iterator<Item = (u64, u32)> {
    let addresses = (address..u64::MAX - INSTRUCTION_BYTES).step_by(INSTRUCTION_BYTES as usize);
    addresses.zip(code.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)))
}

/// The instructions from a link-time address to the end of its segment. There are none at an unaligned address.
pub fn decode_from(image: &Image, address: u64) -> impl Iterator<Item = (u64, ArmOp)> {
    decode_all(code_from(image, address), address)
}

/// The bytes that [`decode_from`] reads.
pub fn code_from(image: &Image, address: u64) -> &[u8] {
    image.bytes_at(address).filter(|_| address.is_multiple_of(INSTRUCTION_BYTES)).unwrap_or_default()
}

impl ArmOp {
    pub fn at(image: &Image, address: u64) -> Option<Self> {
        decode_from(image, address).next().map(|(_, op)| op)
    }

    pub fn decode(word: u32, address: u64) -> Self {
        let word = Encoding(word);
        match word.bits(25, 4) {
            0b0000 if word.bits(16, 16) == 0 => Self::Trap,
            // The matrix extension.
            0b0000 if word.has(31) => Self::Other { writes: 0 },
            0b0000 | 0b0001 | 0b0011 => Self::Invalid,
            0b0010 => word.scalable_vectors(),
            0b1000 | 0b1001 => word.with_constant(address),
            0b1010 | 0b1011 => word.control(address),
            0b0101 | 0b1101 => word.with_registers(),
            0b0111 | 0b1111 => word.vectors(),
            _ => word.memory(address),
        }
    }

    /// The [bits](Xreg::bit) of the registers that it may write. For a call, that is only the link register.
    pub fn writes(self) -> u32 {
        let base = |it: Transfer| if it.base_change == 0 { 0 } else { it.base.bit() };
        match self {
            Self::Call(_) | Self::CallTo(_) => Xreg::LINK.bit(),
            Self::SystemCall => Xreg(0).bit(),
            Self::Address { to, .. }
            | Self::Constant { to, .. }
            | Self::Insert { to, .. }
            | Self::Add { to, .. }
            | Self::AddRegister { to, .. }
            | Self::LoadLiteral { to, .. } => to.bit(),
            Self::Load(it) => base(it) | it.first.bit() | it.second.map_or(0, Xreg::bit),
            Self::Store(it) => base(it),
            Self::Other { writes } => writes,
            _ => 0,
        }
    }

    /// Where a jump or a branch goes, if it says so itself.
    pub fn jump(self) -> Option<u64> {
        if let Self::Jump(target) | Self::Branch(target) = self { Some(target) } else { None }
    }

    pub fn is_call(self) -> bool {
        matches!(self, Self::Call(_) | Self::CallTo(_))
    }

    /// Whether the next instruction may follow it, if need be once a callee has returned.
    pub fn goes_on(self) -> bool {
        !matches!(self, Self::Jump(_) | Self::JumpTo(_) | Self::Return(_) | Self::Trap | Self::Invalid)
    }
}

/// An instruction's bits. The groups and fields are those of Arm's "A64 instruction set encoding".
#[derive(Clone, Copy)]
struct Encoding(u32);

/// The first bits of the fields that name registers.
const RD: u32 = 0;
const RN: u32 = 5;
const RT2: u32 = 10;
const RM: u32 = 16;

impl Encoding {
    fn bits(self, first: u32, count: u32) -> u32 {
        self.0 >> first & !(u32::MAX << count)
    }

    fn signed(self, first: u32, count: u32) -> i64 {
        ((self.0 << (32 - first - count)) as i32 >> (32 - count)).into()
    }

    fn has(self, bit: u32) -> bool {
        self.bits(bit, 1) != 0
    }

    fn is(self, mask: u32, value: u32) -> bool {
        self.0 & mask == value
    }

    fn or_sp(self, field: u32) -> Xreg {
        Xreg(self.bits(field, 5) as u8)
    }

    fn or_zero(self, field: u32) -> Xreg {
        Some(self.or_sp(field)).filter(|it| *it != Xreg::SP).unwrap_or(Xreg::ZERO)
    }

    /// Those forms of `add` and `sub` that take the stack pointer write it only if they set no flags.
    fn sum(self) -> Xreg {
        if self.has(29) { self.or_zero(RD) } else { self.or_sp(RD) }
    }

    fn with_constant(self, address: u64) -> ArmOp {
        let (is_64, to) = (self.has(31), self.or_zero(RD));
        match self.bits(23, 3) {
            0b000 | 0b001 => {
                let (distance, shift) = (self.signed(5, 19) << 2 | i64::from(self.bits(29, 2)), 12 * self.bits(31, 1));
                ArmOp::Address { to, address: (address >> shift << shift).wrapping_add_signed(distance << shift) }
            }
            0b010 if is_64 => {
                let amount = i64::from(self.bits(10, 12) << (12 * self.bits(22, 1)));
                ArmOp::Add { to: self.sum(), from: self.or_sp(RN), offset: if self.has(30) { -amount } else { amount } }
            }
            0b010 | 0b011 => writing(self.sum()),
            // Of the logical operations, only `ands` cannot write the stack pointer.
            0b100 if self.bits(29, 2) != 0b11 => writing(self.or_sp(RD)),
            0b101 => {
                let (bits, shift) = (self.bits(5, 16) as u16, 16 * self.bits(21, 2));
                let (value, width) = (u64::from(bits) << shift, if is_64 { u64::MAX } else { u32::MAX.into() });
                match self.bits(29, 2) {
                    0b00 => ArmOp::Constant { to, value: !value & width },
                    0b10 => ArmOp::Constant { to, value },
                    0b11 if is_64 => ArmOp::Insert { to, bits, shift },
                    _ => writing(to),
                }
            }
            _ => writing(to),
        }
    }

    fn with_registers(self) -> ArmOp {
        let (amount, subtracts) = (self.or_zero(RM), self.has(30));
        if self.is(0xffe0_ffe0, 0xaa00_03e0) {
            ArmOp::Add { to: self.or_zero(RD), from: amount, offset: 0 }
        } else if self.is(0x9fe0_fc00, 0x8b00_0000) {
            ArmOp::AddRegister { to: self.or_zero(RD), from: self.or_zero(RN), amount, subtracts }
        } else if self.is(0x9fe0_7c00, 0x8b20_6000) {
            ArmOp::AddRegister { to: self.sum(), from: self.or_sp(RN), amount, subtracts }
        } else if self.is(0x1f20_0000, 0x0b20_0000) {
            writing(self.sum())
        } else if self.is(0x1fe0_0000, 0x1a40_0000) {
            // `ccmp` and `ccmn`
            writing(Xreg::ZERO)
        } else {
            writing(self.or_zero(RD))
        }
    }

    fn control(self, address: u64) -> ArmOp {
        let target = |first, count| address.wrapping_add_signed(4 * self.signed(first, count));
        match self.0 {
            0xd503_201f => ArmOp::Nop,
            0xd503_245f | 0xd503_233f | 0xd503_237f => ArmOp::Landing,
            // `retaa` and `retab`
            0xd65f_0bff | 0xd65f_0fff => ArmOp::Return(Xreg::LINK),
            _ if self.is(0xfc00_0000, 0x1400_0000) => ArmOp::Jump(target(0, 26)),
            _ if self.is(0xfc00_0000, 0x9400_0000) => ArmOp::Call(target(0, 26)),
            _ if self.is(0xff00_0000, 0x5400_0000) || self.is(0x7e00_0000, 0x3400_0000) => ArmOp::Branch(target(5, 19)),
            _ if self.is(0x7e00_0000, 0x3600_0000) => ArmOp::Branch(target(5, 14)),
            // These two include the forms that authenticate the pointer.
            _ if self.is(0xfeff_f000, 0xd61f_0000) => ArmOp::JumpTo(self.or_zero(RN)),
            _ if self.is(0xfeff_f000, 0xd63f_0000) => ArmOp::CallTo(self.or_zero(RN)),
            _ if self.is(0xffff_fc1f, 0xd65f_0000) => ArmOp::Return(self.or_zero(RN)),
            _ if self.is(0xffe0_001f, 0xd400_0001) => ArmOp::SystemCall,
            _ if self.is(0xff00_0000, 0xd400_0000) => ArmOp::Trap,
            // `mrs` reads a system register. The others are hints, barriers and `msr`.
            _ if self.is(0xffc0_0000, 0xd500_0000) => writing(if self.has(21) { self.or_zero(RD) } else { Xreg::ZERO }),
            _ => ArmOp::Invalid,
        }
    }

    fn memory(self, address: u64) -> ArmOp {
        let (is_vector, size, base) = (self.has(26), self.bits(30, 2), self.or_sp(RN));
        let general = |field| if is_vector { Xreg::ZERO } else { self.or_zero(field) };
        let written_if = |is_written: bool, register: Xreg| if is_written { register.bit() } else { 0 };
        match self.bits(28, 2) {
            0b00 if is_vector && self.is(0xbfbf_0000, 0x0c9f_0000) => {
                // `ld1` and its kin, moving the base past the registers that they transfer.
                let count = [4, 3, 2, 0][self.bits(14, 2) as usize] - 2 * i64::from(self.bits(12, 4) == 0b0111);
                ArmOp::Add { to: base, from: base, offset: count * (8 << self.bits(30, 1)) }
            }
            0b00 if is_vector => ArmOp::Other { writes: written_if(self.has(23), base) },
            // Exclusive and ordered accesses, and `cas`.
            0b00 => {
                ArmOp::Other { writes: general(RM).bit() | written_if(self.has(22), general(RD)) | general(RT2).bit() }
            }
            0b01 if self.is(0xff00_0000, 0x5800_0000) => {
                ArmOp::LoadLiteral { to: general(RD), address: address.wrapping_add_signed(4 * self.signed(5, 19)) }
            }
            0b01 if !self.has(24) => writing(if size == 3 { Xreg::ZERO } else { general(RD) }),
            // Memory tags, copies of whole blocks, and `ldapur`.
            0b01 => ArmOp::Other { writes: self.or_zero(RD).bit() | written_if(self.has(10), base) },
            0b10 => {
                let is_tagging = !is_vector && size == 1 && !self.has(22);
                let bytes = if is_vector { 4 << size } else { 4 << (size / 2) };
                let distance = self.signed(15, 7) * if is_tagging { 16 } else { i64::from(bytes) };
                self.transfer(self.has(22), (general(RD), Some(general(RT2))), bytes, distance, self.bits(23, 2))
            }
            _ => {
                let is_prefetch = size == 3 && self.bits(22, 2) == 0b10;
                let register = if is_prefetch { Xreg::ZERO } else { general(RD) };
                let is_load = self.has(22) || (!is_vector && self.has(23));
                let bytes = if is_vector && self.has(23) { 16 } else { 1 << size };
                let transfer = |distance, mode| self.transfer(is_load, (register, None), bytes, distance, mode);
                match (self.has(24), self.has(21), self.bits(10, 2)) {
                    (true, ..) => transfer(i64::from(self.bits(10, 12)) * i64::from(bytes), 0),
                    (false, false, mode) => transfer(self.signed(12, 9), mode),
                    // With an index register.
                    (false, true, 0b10) => ArmOp::Other { writes: written_if(is_load, register) },
                    // Atomic operations, and loads that authenticate their base.
                    (false, true, mode) => ArmOp::Other { writes: general(RD).bit() | written_if(mode == 0b11, base) },
                }
            }
        }
    }

    /// `mode` is 1 if the base moves after the access, and 3 if it moves before.
    fn transfer(
        self,
        is_load: bool,
        (first, second): (Xreg, Option<Xreg>),
        bytes: u8,
        distance: i64,
        mode: u32,
    ) -> ArmOp {
        let (offset, base_change) = (if mode == 1 { 0 } else { distance }, if mode & 1 == 1 { distance } else { 0 });
        let transfer = Transfer { first, second, bytes, base: self.or_sp(RN), offset, base_change };
        if is_load { ArmOp::Load(transfer) } else { ArmOp::Store(transfer) }
    }

    fn vectors(self) -> ArmOp {
        let is_conversion = self.is(0x5f20_0000, 0x1e00_0000) || self.is(0x5f20_fc00, 0x1e20_0000);
        let gives_integer = is_conversion && !matches!(self.bits(16, 3), 0b010 | 0b011 | 0b111);
        let is_lane_move = self.is(0xbfe0_ec00, 0x0e00_2c00);
        writing(if gives_integer || is_lane_move { self.or_zero(RD) } else { Xreg::ZERO })
    }

    fn scalable_vectors(self) -> ArmOp {
        /// `rdvl`, counts of elements, two counts of predicates, and `lasta`.
        const TO_GENERAL: [(u32, u32); 5] = [
            (0xffff_f000, 0x04bf_5000),
            (0xff20_e000, 0x0420_e000),
            (0xff3f_c000, 0x2520_8000),
            (0xff38_f800, 0x2528_8800),
            (0xff2e_e000, 0x0520_a000),
        ];
        // `addvl` and `addpl`
        if self.is(0xffa0_f000, 0x0420_5000) {
            return writing(self.or_sp(RD));
        }
        writing(if TO_GENERAL.iter().any(|(mask, value)| self.is(*mask, *value)) {
            self.or_zero(RD)
        } else {
            Xreg::ZERO
        })
    }
}

fn writing(register: Xreg) -> ArmOp {
    ArmOp::Other { writes: register.bit() }
}
