//! From a row of DWARF's table to one of our rules, on x86-64.

use gimli::{CfaRule, EndianSlice, LittleEndian, RegisterRule, X86_64};
use hotspur_abi::arch::{Cfa, Register, Rule, Saved};

use crate::arch::CfiRow;

const DW_OP_LIT0: u8 = 0x30;
const DW_OP_BREG0: u8 = 0x70;
const DEREF: &[u8] = &[0x06];
const DEREF_PLUS_8: &[u8] = &[0x06, 0x23, 0x08];

pub fn translate(CfiRow { row, is_signal, expressions: bytes, .. }: CfiRow) -> Rule {
    let saved = |register| match row.register(register) {
        None | Some(RegisterRule::SameValue) => Some(Saved::Unchanged),
        Some(RegisterRule::Offset(offset)) => words(offset).map(Saved::FromCfa),
        Some(RegisterRule::Expression(expression)) => match register_and_offset(bytes(&expression)?)? {
            (Register::BP, offset, []) => words(offset.into()).map(Saved::FromBp),
            _ => None,
        },
        Some(_) => None,
    };
    let call = |cfa| {
        let [bp, bx] = [X86_64::RBP, X86_64::RBX].map(|register| saved(register).unwrap_or(Saved::Lost));
        Rule::Call { cfa, bp, bx }
    };
    let rule = || match (row.register(X86_64::RA)?, row.cfa()) {
        _ if is_signal => Some(Rule::SignalReturn),
        (RegisterRule::Undefined, _) => Some(Rule::Root),
        (RegisterRule::Register(holder), &CfaRule::RegisterAndOffset { register: X86_64::RSP, offset }) => {
            Some(Rule::ReturnInRegister {
                register: Register::from_dwarf(holder.0)?,
                sp_offset: offset.try_into().ok()?,
            })
        }
        (RegisterRule::Offset(-8), &CfaRule::RegisterAndOffset { register, offset }) => {
            Some(call(Cfa::Offset(Register::from_dwarf(register.0)?, offset.try_into().ok()?)))
        }
        (RegisterRule::Offset(-8), CfaRule::Expression(expression)) => match register_and_offset(bytes(expression)?)? {
            (base, offset, DEREF) => Some(call(Cfa::StoredAt(base, offset))),
            (base, offset, DEREF_PLUS_8) => Some(call(Cfa::AboveStoredAt(base, offset))),
            // The word at rsp + offset + 8 * register, plus 8
            (Register::SP, offset, &[words, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 0x08]) => {
                Some(call(Cfa::AboveStoredPast(Register::from_dwarf(words.checked_sub(DW_OP_BREG0)?.into())?, offset)))
            }
            // rsp + 8 + ((rip & 15) >= N) * 8
            (Register::SP, 8, &[0x80, 0, 0x3f, 0x1a, literal, 0x2a, 0x33, 0x24, 0x22]) => {
                Some(Rule::PltStub { pushed_from: literal.checked_sub(DW_OP_LIT0)? })
            }
            _ => None,
        },
        _ => None,
    };
    rule().unwrap_or(Rule::Unsupported)
}

/// Splits an expression that starts with `DW_OP_bregN offset`.
fn register_and_offset(expression: &[u8]) -> Option<(Register, i32, &[u8])> {
    let (operation, rest) = expression.split_first()?;
    let register = Register::from_dwarf(operation.checked_sub(DW_OP_BREG0)?.into())?;
    let mut rest = EndianSlice::new(rest, LittleEndian);
    let offset = gimli::leb128::read::signed(&mut rest).ok()?.try_into().ok()?;
    Some((register, offset, rest.slice()))
}

fn words(bytes: i64) -> Option<i8> {
    (bytes % 8 == 0).then_some(bytes / 8)?.try_into().ok()
}
