//! From a linker's name to the one that a programmer wrote.

use std::fmt::{self, Write};

/// A demangled name can be exponentially longer than its source, so it is cut here.
const MAX_NAME: usize = 2048;

/// What compilers append to the parts and specialised copies of a function.
const CLONE_SUFFIXES: [&str; 8] = ["cold", "part", "isra", "constprop", "lto_priv", "localalias", "llvm", "__uniq"];

pub fn is_mangled(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("_R")
}

/// Rust without its hash, C++ without its parameters, and `work.cold` as `work`.
pub fn demangle(raw: &str) -> String {
    let (name, stub) = raw.strip_suffix("@plt").map_or((raw, ""), |name| (name, "@plt"));
    let name = without_clone_suffix(name);
    let mut output = Bounded(String::new());
    let result = if !is_mangled(name) {
        Err(fmt::Error)
    } else if let Ok(rust) = rustc_demangle::try_demangle(name) {
        write!(output, "{rust:#}")
    } else {
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        let symbol = cpp_demangle::Symbol::new(name).map_err(|_| fmt::Error);
        symbol.and_then(|symbol| symbol.structured_demangle(&mut output, &options))
    };
    if result.is_err() && !output.0.ends_with('…') {
        output.0.clear();
        let _cut_short = output.write_str(name);
    }
    // cpp_demangle leaves a comma before an empty pack of template arguments.
    output.0.replace(", >", ">") + stub
}

fn without_clone_suffix(name: &str) -> &str {
    let is_suffix = |rest: &str| {
        let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        let mut parts = rest.split('.');
        parts.next().is_some_and(|first| CLONE_SUFFIXES.contains(&first))
            && parts.all(|part| is_number(part) || CLONE_SUFFIXES.contains(&part))
    };
    name.match_indices('.')
        .find(|(dot, _)| *dot > 0 && is_suffix(&name[dot + 1..]))
        .map_or(name, |(dot, _)| &name[..dot])
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = MAX_NAME.checked_sub(self.0.len()).ok_or(fmt::Error)?;
        self.0.push_str(&text[..text.floor_char_boundary(room)]);
        if text.len() > room {
            self.0.push('…');
            return Err(fmt::Error);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_in_the_source() {
        for (raw, expected) in [
            ("main", "main"),
            ("_ZN3app6Parser5parseEPKci", "app::Parser::parse"),
            ("_ZN3app3sumIiEET_S1_.isra.0.cold", "app::sum<int>"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"),
            ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
            ("_Z4showIiJEEvv", "show<int>"),
            ("_Znwm@plt", "operator new@plt"),
            ("work.constprop.0", "work"),
            ("work.cold.start", "work.cold.start"),
            ("_Zzz", "_Zzz"),
            ("i", "i"),
        ] {
            assert_eq!(demangle(raw), expected);
        }
    }

    #[test]
    fn a_name_that_doubles_with_each_argument_is_cut() {
        let doubling = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars().map(|last| format!("S0_IS{last}_S{last}_E"));
        let name = demangle(&format!("_Z1fI1pIiiE{}Evv", doubling.collect::<String>()));
        assert!(name.starts_with("f<p<int, int>, p<p<int, int>") && name.ends_with('…'), "{name}");
        assert!(name.len() <= MAX_NAME + 3);
    }
}
