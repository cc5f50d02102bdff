//! The prologues and epilogues of arm64. Until x29 is set, and once it is restored, x30 has the return address.

use super::LeafState;
use crate::interpreters::{Fields, TargetMemory};

/// `mov x29, sp`
const LINK: u32 = 0x9100_03fd;
/// `add x29, sp, #16`, in a frame that is made together with its marker.
const LINK_ABOVE_MARKER: u32 = 0x9100_43fd;
/// `ldp x29, x30, [sp], #16`
const UNLINK: u32 = 0xa8c1_7bfd;
const RET: u32 = 0xd65f_03c0;
/// `stp xzr, x0, [sp, #-32]!`. TurboFan stores the function only after this.
const PUSH_COUNT: u32 = 0xa9be_03ff;
/// `stp x25, x26, [sp, #-32]!`
const REGEXP_START: u32 = 0xa9be_6bf9;
/// The most instructions that a prologue has before it sets x29, or an epilogue after it has restored x29.
const REACH: i8 = 8;

/// The instructions around the interrupted one.
struct Surroundings<'a>(&'a Fields);

#[inline(always)]
pub(super) fn state(address: u64, fields: &mut Fields, memory: &impl TargetMemory) -> Option<LeafState> {
    fields.load(memory, address.wrapping_sub(4 * REACH as u64), 4 * (2 * REACH as u8 + 1)).ok()?;
    let code = Surroundings(fields);
    let current = code.at(0);
    // A regular expression is entered through a jump.
    let jumps_to_start = || {
        let target = address.wrapping_add_signed(((current << 6) as i32 >> 4).into());
        current >> 26 == 0b101 && memory.word(target).is_ok_and(|code| code as u32 == REGEXP_START)
    };
    Some(if current == REGEXP_START || jumps_to_start() {
        LeafState::EnteredRegExp
    } else if code.precedes_link() {
        if code.follows(REGEXP_START, always_branches) { LeafState::EnteredRegExp } else { LeafState::Entered }
    } else if code.follows(LINK, |it| is_branch(it) || (is_pair(it) && it != PUSH_COUNT)) {
        LeafState::Linked
    } else if !code.follows(UNLINK, always_branches) || !code.precedes_return() {
        LeafState::Built
    } else if current == RET || is_pair(current) {
        LeafState::Returning
    } else {
        LeafState::Left
    })
}

impl Surroundings<'_> {
    #[inline(always)]
    fn at(&self, distance: i8) -> u32 {
        self.0.int(4 * (REACH + distance) as u8)
    }

    /// Whether `wanted` comes shortly before, with nothing in between that `ends` the search.
    #[inline(always)]
    fn follows(&self, wanted: u32, ends: impl Fn(u32) -> bool) -> bool {
        (1..REACH + 1).map(|distance| self.at(-distance)).find(|it| *it == wanted || ends(*it)) == Some(wanted)
    }

    #[inline(always)]
    fn precedes_return(&self) -> bool {
        (0..REACH).map(|distance| self.at(distance)).find(|it| always_branches(*it)) == Some(RET)
    }

    #[inline(always)]
    fn precedes_link(&self) -> bool {
        for distance in 0..REACH + 1 {
            let it = self.at(distance);
            // Optimised code may first check that it is still valid: `tbz w16, #n, 1f; ldr x17, ...; br x17; 1:`.
            let is_skipped = self.at(distance - 2) & !(31 << 19) == 0x3600_0070;
            if it == LINK || it == LINK_ABOVE_MARKER {
                return true;
            } else if always_branches(it) && !is_skipped {
                break;
            }
        }
        false
    }
}

/// `ldp` or `stp`.
#[inline(always)]
fn is_pair(instruction: u32) -> bool {
    instruction & 0x3a00_0000 == 0x2800_0000
}

#[inline(always)]
fn is_branch(instruction: u32) -> bool {
    instruction & 0x1c00_0000 == 0x1400_0000
}

/// `b`, `bl`, `br`, `blr`, `ret` or `brk`.
#[inline(always)]
fn always_branches(instruction: u32) -> bool {
    instruction & 0x7c00_0000 == 0x1400_0000 || instruction & 0xfd00_0000 == 0xd400_0000
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::LeafState::{Built, Entered, EnteredRegExp, Left, Linked, Returning};
    use super::*;

    const SAVE: u32 = 0xa9bf_7bfd;
    const COMPARE: u32 = 0xf100_107f;
    const CALL: u32 = 0xd63f_0200;
    const DROP_FRAME: u32 = 0x9100_03bf;

    struct PaddedCode(Vec<u32>);

    impl TargetMemory for PaddedCode {
        fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
            let bytes: &[u8] = bytemuck::cast_slice(&self.0);
            bytes.get(address as usize..)?.get(..into.len()).map(|found| into.copy_from_slice(found))
        }
    }

    /// Each instruction comes with the state before it.
    #[track_caller]
    fn check(code: &[(u32, LeafState)]) {
        let (instructions, expected): (Vec<_>, Vec<_>) = code.iter().copied().unzip();
        let memory = PaddedCode([&[0; 8], &instructions[..], &[0; 9]].concat());
        let found = (0..code.len() as u64).map(|index| state(32 + 4 * index, &mut Fields::zeroed(), &memory).unwrap());
        assert_eq!(Vec::from_iter(found), expected);
    }

    #[test]
    fn optimised_code_that_checks_itself_and_drops_its_arguments() {
        let entry =
            [0xf85f_8050, 0xb843_5210, 0x3600_0070, 0x5800_0af1, 0xd61f_0220, SAVE, LINK].map(|it| (it, Entered));
        let body =
            [(PUSH_COUNT, Linked), (0xa901_6fe1, Linked), (COMPARE, Built), (DROP_FRAME, Built), (UNLINK, Built)];
        let exit = [COMPARE, 0x5400_004a, 0xd280_0083, 0x9100_0470, 0x927f_fa10, 0x8b30_6fff].map(|it| (it, Left));
        check(&[&entry[..], &body, &exit, &[(RET, Returning), (COMPARE, Built), (CALL, Built)]].concat());
    }

    #[test]
    fn baseline_code_has_its_slots_filled_by_a_call() {
        let setup = [0xd280_0502, 0x5800_1474, 0xf965_eb50, CALL].map(|it| (it, Linked));
        check(&[&[(SAVE, Entered), (LINK, Entered)], &setup[..], &[(COMPARE, Built)]].concat());
    }

    #[test]
    fn a_regular_expression_saves_registers_outside_its_frame() {
        let start = [(0x1400_0003, EnteredRegExp), (COMPARE, Built), (0xd61f_0140, Built)];
        let saves = [REGEXP_START, 0xa901_73fb, 0xa9be_5bf5, 0xa901_63f7, 0xa9bf_53f3].map(|it| (it, EnteredRegExp));
        let link = [0xd280_06d0, 0xa9be_43ff, 0xa901_7bfd, LINK_ABOVE_MARKER].map(|it| (it, EnteredRegExp));
        let exit = [(DROP_FRAME, Built), (UNLINK, Built), (0xa8c1_73fb, Returning), (RET, Returning)];
        // A subroutine within the frame.
        let grow = [(0xa8c1_7bff, Built), (RET, Built)];
        check(&[&start[..], &saves, &link, &exit, &grow].concat());
    }
}
