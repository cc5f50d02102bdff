//! Reads perf's records, from a live ring or from a recording of any age and byte order.

mod attribute;
mod fields;
mod sample;
mod side_band;

pub use attribute::Attribute;
pub use fields::RecordFields;
pub use sample::SampleFields;

#[derive(Clone, Copy)]
pub struct RawRecord<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: RecordFields<'a>,
}

/// Whose code an address is.
#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    Kernel,
    User,
    /// A guest's or a hypervisor's, which the host's mappings must not name.
    Other,
}

impl Context {
    /// From a record's flags.
    pub fn of(misc: u16) -> Self {
        match misc & 7 {
            1 => Self::Kernel,
            0 | 2 => Self::User,
            _ => Self::Other,
        }
    }
}
