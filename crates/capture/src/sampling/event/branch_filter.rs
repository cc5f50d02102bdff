//! Which branches the hardware records, by perf's names.

use std::fmt;
use std::str::FromStr;

/// Indexed by the bit's shift in `branch_sample_type`.
const NAMES: [&str; 19] = [
    "u",
    "k",
    "hv",
    "any",
    "any_call",
    "any_ret",
    "ind_call",
    "abort_tx",
    "in_tx",
    "no_tx",
    "cond",
    "stack",
    "ind_jmp",
    "call",
    "no_flags",
    "no_cycles",
    "save_type",
    "hw_index",
    "priv",
];

/// The names that choose branches. The others choose where, or what is recorded of each.
const KINDS: &str = "any,any_call,any_ret,ind_call,abort_tx,cond,stack,ind_jmp,call";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BranchFilter(u64);

fn bits_of(names: &str) -> Result<u64, &str> {
    let bit = |name: &str| Some(1 << NAMES.iter().position(|known| known.eq_ignore_ascii_case(name))?);
    names.split(',').map(str::trim).try_fold(0, |bits, name| Ok(bits | bit(name).ok_or(name)?))
}

fn bits(names: &str) -> u64 {
    bits_of(names).unwrap_or(0)
}

impl BranchFilter {
    pub fn any() -> Self {
        Self(bits("any"))
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    /// The records are the calls under way, not the latest branches.
    pub fn is_call_stack(self) -> bool {
        self.has("stack")
    }

    fn has(self, any_of: &str) -> bool {
        self.0 & bits(any_of) != 0
    }
}

impl FromStr for BranchFilter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unknown = |name| format!("unknown branch filter `{name}`: use {}", NAMES.join(", "));
        let filter = Self(bits_of(text).map_err(unknown)?);
        let problem = if !filter.has(KINDS) {
            "it chooses no kind of branch: add one, as in any,u"
        } else if filter.is_call_stack() && filter.0 & bits(KINDS) != bits("stack") {
            "the hardware keeps either a call stack or a branch history: use stack alone, or leave it out"
        } else if filter.is_call_stack() && filter.has("k,hv") {
            "the hardware keeps call stacks of user code only: leave out k and hv"
        } else if filter.has("in_tx") && filter.has("no_tx") {
            "no branch is both inside and outside a transaction: leave out in_tx or no_tx"
        } else {
            return Ok(if filter.is_call_stack() { Self(filter.0 | bits("u,no_flags,no_cycles")) } else { filter });
        };
        Err(format!("the branch filter `{text}` cannot work, since {problem}"))
    }
}

impl fmt::Display for BranchFilter {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<_> = NAMES.into_iter().filter(|name| self.has(name)).collect();
        out.write_str(&names.join(","))
    }
}

#[cfg(test)]
mod tests {
    use perf_event_open_sys::bindings::*;

    use super::*;

    #[test]
    fn each_name_has_the_kernels_bit() {
        let kernel = [
            PERF_SAMPLE_BRANCH_USER,
            PERF_SAMPLE_BRANCH_KERNEL,
            PERF_SAMPLE_BRANCH_HV,
            PERF_SAMPLE_BRANCH_ANY,
            PERF_SAMPLE_BRANCH_ANY_CALL,
            PERF_SAMPLE_BRANCH_ANY_RETURN,
            PERF_SAMPLE_BRANCH_IND_CALL,
            PERF_SAMPLE_BRANCH_ABORT_TX,
            PERF_SAMPLE_BRANCH_IN_TX,
            PERF_SAMPLE_BRANCH_NO_TX,
            PERF_SAMPLE_BRANCH_COND,
            PERF_SAMPLE_BRANCH_CALL_STACK,
            PERF_SAMPLE_BRANCH_IND_JUMP,
            PERF_SAMPLE_BRANCH_CALL,
            PERF_SAMPLE_BRANCH_NO_FLAGS,
            PERF_SAMPLE_BRANCH_NO_CYCLES,
            PERF_SAMPLE_BRANCH_TYPE_SAVE,
            PERF_SAMPLE_BRANCH_HW_INDEX,
            PERF_SAMPLE_BRANCH_PRIV_SAVE,
        ];
        assert_eq!(NAMES.map(bits), kernel.map(u64::from));
    }

    #[test]
    fn filters_read_as_perf_writes_them() {
        let shown = |text: &str| text.parse::<BranchFilter>().unwrap().to_string();
        assert_eq!(shown("any_call, U"), "u,any_call");
        assert_eq!(shown("stack"), "u,stack,no_flags,no_cycles");
    }

    #[test]
    fn impossible_filters_are_refused_with_the_reason() {
        for (text, reason) in [
            ("anny", "unknown branch filter `anny`"),
            ("", "unknown branch filter"),
            ("u,k", "no kind of branch"),
            ("stack,any", "either a call stack or a branch history"),
            ("stack,k", "user code only"),
            ("any,in_tx,no_tx", "transaction"),
        ] {
            assert!(text.parse::<BranchFilter>().unwrap_err().contains(reason), "{text}");
        }
    }
}
