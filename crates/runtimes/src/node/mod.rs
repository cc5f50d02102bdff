//! Node.js, and other programs that embed V8.

use hotspur_profile::Function;

use crate::Runtime;

pub struct NodeJs;

impl Runtime for NodeJs {
    /// `JS:*parse /app/parser.js:12:20`. The mark before the name is the compiler's tier, and all tiers are one function.
    fn function(&self, label: &str) -> Option<Function> {
        let (kind, rest) = label.split_once(':')?;
        if !["JS", "LazyCompile", "Function", "InterpretedFunction", "Script", "Eval"].contains(&kind) {
            return None;
        }
        let rest = rest.trim_start_matches(['~', '^', '+', '*', '\'']);
        // Both a name (`get size`) and a path may hold spaces.
        let split =
            [" /", " file://", " node:"].iter().filter_map(|start| rest.find(start)).min().or(rest.rfind(' '))?;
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
}
