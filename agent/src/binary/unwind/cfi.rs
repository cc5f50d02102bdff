//! DWARF call frame information: `.eh_frame` and `.debug_frame`.

use std::borrow::Cow;
use std::rc::Rc;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, LittleEndian, UnwindContext, UnwindOffset, UnwindSection,
};

use super::Canvas;
use super::cfi_rule::{self, Reader};
use crate::binary::Image;

/// Functions past this many have no rules. Their index takes 32 MiB.
const MAX_FUNCTIONS: usize = 2 << 20;
/// Far above what compilers write. They bound the work that a crafted entry can cause.
const MAX_CIE_BYTES: usize = 1 << 10;
const MAX_FDE_BYTES: usize = 4 << 20;

pub struct Cfi {
    data: Data,
    is_eh_frame: bool,
    bases: BaseAddresses,
    /// Sorted by address.
    functions: Vec<Function>,
}

enum Data {
    InImage(Rc<Image>, std::ops::Range<usize>),
    Inflated(Vec<u8>),
}

struct Function {
    start: u64,
    len: u32,
    entry_offset: u32,
}

impl Data {
    fn new(image: &Rc<Image>, bytes: Cow<[u8]>) -> Self {
        match bytes {
            Cow::Owned(bytes) => Self::Inflated(bytes),
            Cow::Borrowed(bytes) => {
                let start = bytes.as_ptr().addr() - image.bytes().as_ptr().addr();
                Self::InImage(image.clone(), start..start + bytes.len())
            }
        }
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::InImage(image, range) => &image.bytes()[range.clone()],
            Self::Inflated(bytes) => bytes,
        }
    }
}

impl Cfi {
    pub fn eh_frame(image: &Rc<Image>) -> Option<Self> {
        let (address, bytes) = match image.section(".eh_frame") {
            Some(section) => (section.link_address, section.data),
            None => {
                let address = eh_frame_by_program_header(image)?;
                (address, image.bytes_at(address)?.into())
            }
        };
        let (data, bases) = (Data::new(image, bytes), BaseAddresses::default().set_eh_frame(address));
        let functions = index(&EhFrame::new(data.bytes(), LittleEndian), data.bytes(), &bases);
        Some(Self { data, is_eh_frame: true, bases, functions })
    }

    pub fn debug_frame(image: &Rc<Image>) -> Option<Self> {
        let (data, bases) = (Data::new(image, image.section(".debug_frame")?.data), BaseAddresses::default());
        let functions = index(&DebugFrame::new(data.bytes(), LittleEndian), data.bytes(), &bases);
        Some(Self { data, is_eh_frame: false, bases, functions })
    }

    pub fn paint(&self, canvas: &mut Canvas) {
        if self.is_eh_frame {
            self.paint_from(&EhFrame::new(self.data.bytes(), LittleEndian), canvas);
        } else {
            self.paint_from(&DebugFrame::new(self.data.bytes(), LittleEndian), canvas);
        }
    }

    fn paint_from<'data, S: UnwindSection<Reader<'data>>>(&self, section: &S, canvas: &mut Canvas) {
        let wanted = canvas.addresses.clone();
        let first = self.functions.partition_point(|function| function.start <= wanted.start).saturating_sub(1);
        let (mut context, mut budget) = (UnwindContext::new(), 2 * MAX_FDE_BYTES);
        for function in self.functions[first..].iter().take_while(|function| function.start < wanted.end) {
            let offset = (function.entry_offset as usize).into();
            let Ok(entry) = section.fde_from_offset(&self.bases, offset, S::cie_from_offset) else { continue };
            let Some(rest) = budget.checked_sub(entry.entry_len()) else { return };
            budget = rest;
            let Ok(mut table) = entry.rows(section, &self.bases, &mut context) else { continue };
            let end = function.start.saturating_add(function.len.into()).min(wanted.end);
            while let Ok(Some(row)) = table.next_row()
                && row.start_address() < end
            {
                if row.end_address() > wanted.start {
                    let rule = cfi_rule::translate(row, entry.is_signal_trampoline(), section);
                    canvas.paint(row.start_address()..row.end_address().min(end), rule);
                }
            }
        }
    }
}

/// Reads up to the first damaged entry.
fn index<'data, S: UnwindSection<Reader<'data>>>(section: &S, bytes: &[u8], bases: &BaseAddresses) -> Vec<Function> {
    let (mut entries, mut functions) = (section.entries(bases), Vec::new());
    // A CIE is parsed again for each FDE that refers to it, so its length is checked first.
    let short_cie = |section: &S, bases: &BaseAddresses, offset: S::Offset| {
        let mut entry = Reader::new(bytes.get(UnwindOffset::into(offset)..).unwrap_or_default(), LittleEndian);
        match gimli::Reader::read_initial_length(&mut entry)? {
            (..=MAX_CIE_BYTES, _) => section.cie_from_offset(bases, offset),
            _ => Err(gimli::Error::UnsupportedOffset),
        }
    };
    while let Ok(Some(entry)) = entries.next()
        && functions.len() < MAX_FUNCTIONS
    {
        // The linker leaves entries of discarded functions at address 0.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(short_cie)
            && let (start @ 1.., Ok(len @ 1..)) = (entry.initial_address(), u32::try_from(entry.len()))
            && let Ok(entry_offset) = u32::try_from(entry.offset())
            && entry.entry_len() <= MAX_FDE_BYTES
        {
            functions.push(Function { start, len, entry_offset });
        }
    }
    functions.sort_unstable_by_key(|function| function.start);
    functions.dedup_by_key(|function| function.start);
    for next in 1..functions.len() {
        let room = functions[next].start - functions[next - 1].start;
        functions[next - 1].len = room.min(functions[next - 1].len.into()) as u32;
    }
    functions.shrink_to_fit();
    functions
}

/// For a binary whose section headers were stripped.
fn eh_frame_by_program_header(image: &Image) -> Option<u64> {
    let address = image.headers().eh_frame_header?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(address);
    EhFrameHdr::new(image.bytes_at(address)?, LittleEndian).parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()
}
