//! The licences that a dependency may have.

use anyhow::{Result, ensure};

use super::dependencies::Dependency;

/// These ask at most that their notice is passed on.
const ALLOWED: [&str; 8] = ["0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "ISC", "MIT", "Unicode-3.0", "Zlib"];

/// These also ask whoever passes the binary on to offer source, so each is allowed for one crate, and
/// docs/deployment.md tells users of it.
const EXCEPTIONS: [(&str, &str); 3] =
    [("btf-rs", "LGPL-2.1-or-later"), ("btf-rs-derive", "LGPL-2.1-or-later"), ("inferno", "CDDL-1.0")];

pub fn enforce(dependencies: &[Dependency]) -> Result<()> {
    let refused = dependencies.iter().filter(|dependency| !is_allowed(dependency));
    let refused = String::from_iter(refused.map(|it| format!("\n  {} {}: {:?}", it.name, it.version, it.licence)));
    ensure!(refused.is_empty(), "{} does not allow the licences of these crates:{refused}", file!());
    Ok(())
}

pub fn is_exception(dependency: &Dependency) -> bool {
    EXCEPTIONS.contains(&(&dependency.name, &dependency.licence))
}

fn is_allowed(dependency: &Dependency) -> bool {
    let is_listed = |term: &spdx::LicenseReq| ALLOWED.contains(&term.to_string().as_str());
    is_exception(dependency) || dependency.expression().is_some_and(|expression| expression.evaluate(is_listed))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dependency(name: &str, licence: &str) -> Dependency {
        Dependency { name: name.into(), version: "1.0.0".into(), licence: licence.into(), ..Dependency::default() }
    }

    #[test]
    fn one_licence_of_a_choice_must_be_allowed_and_all_of_a_combination() {
        for allowed in ["MIT", "MIT/Apache-2.0", "Apache-2.0 OR GPL-2.0-only", "(MIT OR Unlicense) AND Unicode-3.0"] {
            assert!(is_allowed(&dependency("any", allowed)), "{allowed}");
        }
        for refused in ["GPL-3.0-only", "MIT AND GPL-2.0-only", "LicenseRef-ours", "see the file", ""] {
            assert!(!is_allowed(&dependency("any", refused)), "{refused}");
        }
    }

    #[test]
    fn an_exception_holds_for_one_crate_and_one_licence() {
        let crates = [("inferno", "CDDL-1.0"), ("inferno", "AGPL-3.0-only"), ("other", "CDDL-1.0")];
        let error = enforce(&crates.map(|(name, licence)| dependency(name, licence))).unwrap_err().to_string();
        let named = Vec::from_iter(error.lines().skip(1).map(str::trim));
        assert_eq!(named, [r#"inferno 1.0.0: "AGPL-3.0-only""#, r#"other 1.0.0: "CDDL-1.0""#]);
    }
}
