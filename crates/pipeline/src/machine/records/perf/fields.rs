//! Reads the numbers and strings of a record, in the byte order of the machine that wrote it.

/// What is left of a record or a section. Every read gives `None` past its end.
#[derive(Clone, Copy)]
pub struct RecordFields<'a> {
    pub rest: &'a [u8],
    pub is_big_endian: bool,
}

impl<'a> RecordFields<'a> {
    /// For bytes that this machine wrote.
    pub fn native(rest: &'a [u8]) -> Self {
        Self { rest, is_big_endian: cfg!(target_endian = "big") }
    }

    pub fn bytes(&mut self, len: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(len).ok()?)
    }

    /// Takes the next `len` bytes, as fields of their own.
    pub fn part(&mut self, len: u64) -> Option<Self> {
        Some(Self { rest: self.bytes(len)?, ..*self })
    }

    pub fn after(mut self, len: u64) -> Option<Self> {
        self.bytes(len).map(|_| self)
    }

    /// Only the last `len` bytes.
    pub fn last(self, len: u64) -> Option<Self> {
        self.after((self.rest.len() as u64).checked_sub(len)?)
    }

    fn little_endian<const N: usize>(&mut self) -> Option<[u8; N]> {
        let mut bytes = *self.bytes(N as u64)?.first_chunk()?;
        if self.is_big_endian {
            bytes.reverse();
        }
        Some(bytes)
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.little_endian().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.little_endian().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.little_endian().map(u64::from_le_bytes)
    }

    /// A word that is there only if the event asked for it.
    pub fn u64_if(&mut self, is_present: bool) -> Option<Option<u64>> {
        if is_present { self.u64().map(Some) } else { Some(None) }
    }

    /// All the words that are left.
    pub fn words(mut self) -> impl Iterator<Item = u64> {
        std::iter::from_fn(move || self.u64())
    }

    /// Up to the first zero.
    pub fn text(self) -> &'a [u8] {
        self.rest.split(|byte| *byte == 0).next().unwrap_or_default()
    }

    /// A string that follows its padded length.
    pub fn counted_text(&mut self) -> Option<String> {
        let len = self.u32()?;
        Some(String::from_utf8_lossy(self.part(len.into())?.text()).into_owned())
    }
}
