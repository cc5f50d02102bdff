//! The HotSpot virtual machine.

use hotspur_profile::Function;

use crate::Runtime;

pub struct Java;

impl Runtime for Java {
    /// `long app.Parser.parse(java.lang.String, int)`
    fn function(&self, label: &str) -> Option<Function> {
        let (_result_type, name) = label.strip_suffix(')')?.split_once('(')?.0.split_once(' ')?;
        (name.contains('.') && !name.contains(' '))
            .then(|| Function { system_name: label.into(), ..Function::named(name) })
    }
}
