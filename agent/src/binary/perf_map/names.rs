//! From the labels that runtimes write to the names that their programmers know.

use hotspur_profile::Function;

pub const PYTHON_PREFIX: &str = "py::";

pub fn function(label: &str) -> Function {
    python(label).or_else(|| javascript(label)).or_else(|| java(label)).unwrap_or_else(|| Function::named(label))
}

/// `py::Parser.parse:/app/parser.py`
fn python(label: &str) -> Option<Function> {
    let (name, file) = label.strip_prefix(PYTHON_PREFIX)?.split_once(':').filter(|(name, _)| !name.is_empty())?;
    Some(Function { file: file.into(), ..Function::named(name) })
}

/// `JS:*parse /app/parser.js:12:20`. The mark before the name is the compiler's tier, and all tiers are one function.
fn javascript(label: &str) -> Option<Function> {
    let (kind, rest) = label.split_once(':')?;
    if !["JS", "LazyCompile", "Function", "InterpretedFunction", "Script", "Eval"].contains(&kind) {
        return None;
    }
    let rest = rest.trim_start_matches(['~', '^', '+', '*', '\'']);
    // Both a name (`get size`) and a path may hold spaces.
    let split = [" /", " file://", " node:"].iter().filter_map(|start| rest.find(start)).min().or(rest.rfind(' '))?;
    let (name, place) = (&rest[..split], &rest[split + 1..]);
    let (mut file, mut start_line) = (place.strip_prefix("file://").unwrap_or(place), 0);
    for _column_then_line in 0..2 {
        if let Some((before, number)) = file.rsplit_once(':')
            && let Ok(number) = number.parse()
        {
            (file, start_line) = (before, number);
        }
    }
    let name = match name {
        "" => format!("(anonymous {}:{start_line})", file.rsplit('/').next().unwrap_or(file)),
        name => name.into(),
    };
    Some(Function { file: file.into(), start_line, ..Function::named(name) })
}

/// `long app.Parser.parse(java.lang.String, int)`
fn java(label: &str) -> Option<Function> {
    let (_result_type, name) = label.strip_suffix(')')?.split_once('(')?.0.split_once(' ')?;
    (name.contains('.') && !name.contains(' ')).then(|| Function { system_name: label.into(), ..Function::named(name) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_become_language_level_names() {
        for (label, name, file, line) in [
            ("JS:*parse /app/a.js:12:20", "parse", "/app/a.js", 12),
            ("JS:+'parse file:///app/a.js:12:20", "parse", "/app/a.js", 12),
            ("LazyCompile:~parse /app/a.js:12", "parse", "/app/a.js", 12),
            ("JS:^get size /my app/a.js:3:1", "get size", "/my app/a.js", 3),
            ("JS:~ node:internal/main:1:1", "(anonymous main:1)", "node:internal/main", 1),
            ("JS:*spin [eval]:1:14", "spin", "[eval]", 1),
            ("Builtin:ArrayMap", "Builtin:ArrayMap", "", 0),
            ("py::Parser.parse:/app/a:b.py", "Parser.parse", "/app/a:b.py", 0),
            ("long app.Parser.parse(java.lang.String, int)", "app.Parser.parse", "", 0),
            ("StubRoutines (1)", "StubRoutines (1)", "", 0),
        ] {
            let function = function(label);
            assert_eq!((&*function.name, &*function.file, function.start_line), (name, file, line));
        }
    }
}
