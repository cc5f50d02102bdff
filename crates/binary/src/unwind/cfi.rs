//! DWARF call frame information: `.eh_frame` and `.debug_frame`.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use gimli::{
    BaseAddresses, DebugFrame, EhFrame, EhFrameHdr, LittleEndian, UnwindContext, UnwindExpression, UnwindOffset,
    UnwindSection, Vendor,
};
use hotspur_abi::arch::{PackedRule, Rule};

use super::function_index::FunctionIndex;
use super::{Canvas, CfiBytes, MAX_LINK_ADDRESS};
use crate::arch::CfiRow;
use crate::{Architecture, Image};

/// Far above what compilers write. They bound the work that a crafted entry can cause.
const MAX_CIE_BYTES: usize = 1 << 10;
const MAX_FDE_BYTES: usize = 4 << 20;

pub struct Cfi {
    data: Data,
    is_eh_frame: bool,
    bases: BaseAddresses,
    functions: FunctionIndex,
}

/// Code whose rules may have been written by hand, and so are checked against its instructions. Assembly often has
/// rules that are wrong, or that hold only in the innermost frame.
pub struct Doubt {
    pub code: Range<u64>,
    pub function: Range<u64>,
    /// The rules say that the function has no frame. An assembler also says that if the author described nothing.
    pub is_bare: bool,
}

enum Data {
    InImage(Arc<Image>, Range<usize>),
    Inflated(Vec<u8>),
}

impl Data {
    fn new(image: &Arc<Image>, bytes: Cow<[u8]>) -> Self {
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
    pub fn eh_frame(image: &Arc<Image>) -> Option<Self> {
        let (address, bytes) = match image.section(".eh_frame") {
            Some(section) => (section.link_address, section.data),
            None => {
                let address = eh_frame_by_program_header(image)?;
                (address, image.bytes_at(address)?.into())
            }
        };
        let (data, bases) = (Data::new(image, bytes), BaseAddresses::default().set_eh_frame(address));
        let functions = FunctionIndex::from_linker(image, address).unwrap_or_else(|| {
            FunctionIndex::build(&EhFrame::new(data.bytes(), LittleEndian), data.bytes(), &bases, image.budget())
        });
        Some(Self { data, is_eh_frame: true, bases, functions })
    }

    pub fn debug_frame(image: &Arc<Image>) -> Option<Self> {
        let (data, bases) = (Data::new(image, image.section(".debug_frame")?.data), BaseAddresses::default());
        let functions =
            FunctionIndex::build(&DebugFrame::new(data.bytes(), LittleEndian), data.bytes(), &bases, image.budget());
        Some(Self { data, is_eh_frame: false, bases, functions })
    }

    pub fn memory_use(&self) -> usize {
        self.functions.memory_use() + if let Data::Inflated(bytes) = &self.data { bytes.len() } else { 0 }
    }

    /// Returns the functions whose rules may have been written by hand.
    pub fn paint(&self, architecture: &dyn Architecture, canvas: &mut Canvas) -> Vec<Doubt> {
        // arm64 has an operation of its own, which says that the return address is signed. x86 has none by its number.
        if self.is_eh_frame {
            let mut section = EhFrame::new(self.data.bytes(), LittleEndian);
            section.set_vendor(Vendor::AArch64);
            self.paint_from(&section, architecture, canvas)
        } else {
            let mut section = DebugFrame::new(self.data.bytes(), LittleEndian);
            section.set_vendor(Vendor::AArch64);
            self.paint_from(&section, architecture, canvas)
        }
    }

    pub fn rule_at(&self, architecture: &dyn Architecture, address: u64) -> PackedRule {
        if address >= MAX_LINK_ADDRESS {
            return Rule::Missing.pack();
        }
        let mut canvas = Canvas::blank(address..address + 1);
        self.paint(architecture, &mut canvas);
        canvas.into_runs().next().map_or(Rule::Missing.pack(), |run| run.rule)
    }

    /// The code that one entry of `.eh_frame` describes.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let (bytes, (offset, _)) =
            (self.data.bytes(), self.functions.reaching_into(address..address.checked_add(1)?).next()?);
        let entry =
            EhFrame::new(bytes, LittleEndian).fde_from_offset(&self.bases, offset.into(), short_cie(bytes)).ok()?;
        Some(entry.initial_address()..entry.end_address()).filter(|function| function.contains(&address))
    }

    /// The code around an address that lies between two entries, or in one that cannot be read.
    pub fn gap_around(&self, address: u64) -> Range<u64> {
        let (bytes, mut later) = (self.data.bytes(), self.functions.reaching_into(address..u64::MAX));
        let Some((offset, Range { start, end: next_start })) = later.next() else { return 0..u64::MAX };
        let entry = if self.is_eh_frame {
            EhFrame::new(bytes, LittleEndian).fde_from_offset(&self.bases, offset.into(), short_cie(bytes))
        } else {
            DebugFrame::new(bytes, LittleEndian).fde_from_offset(&self.bases, offset.into(), short_cie(bytes))
        };
        match entry {
            Ok(first) if address < first.initial_address() => 0..first.initial_address(),
            Ok(before) if before.end_address() <= address => before.end_address()..next_start,
            Ok(around) => around.initial_address()..around.end_address(),
            Err(_) if address < start => 0..start,
            Err(_) => start..next_start,
        }
    }

    fn paint_from<'data, S: UnwindSection<CfiBytes<'data>>>(
        &self,
        section: &S,
        architecture: &dyn Architecture,
        canvas: &mut Canvas,
    ) -> Vec<Doubt> {
        let (wanted, mut doubts) = (canvas.addresses.clone(), Vec::new());
        let (mut context, mut budget) = (UnwindContext::new(), 2 * MAX_FDE_BYTES);
        let expression_bytes = |expression: &UnwindExpression<usize>| Some(expression.get(section).ok()?.0.slice());
        let mut painted_until = 0;
        for (offset, Range { end: next_start, .. }) in self.functions.reaching_into(wanted.clone()) {
            let Ok(entry) = section.fde_from_offset(&self.bases, offset.into(), short_cie(self.data.bytes())) else {
                continue;
            };
            // Only a damaged table leads backwards, and it could have the same code painted over and over.
            if entry.entry_len() > MAX_FDE_BYTES || entry.initial_address() < painted_until {
                continue;
            }
            let Some(rest) = budget.checked_sub(entry.entry_len() + entry.cie().entry_len()) else { break };
            budget = rest;
            let Ok(mut table) = entry.rows(section, &self.bases, &mut context) else { continue };
            let end = entry.end_address().min(next_start).min(wanted.end);
            painted_until = painted_until.max(end);
            let (return_column, is_signal) = (entry.cie().return_address_register(), entry.is_signal_trampoline());
            while let Ok(Some(row)) = table.next_row()
                && row.start_address() < end
            {
                if row.end_address() > wanted.start {
                    let rule =
                        architecture.cfi_rule(CfiRow { row, return_column, is_signal, expressions: &expression_bytes });
                    let (rows, function) =
                        (row.start_address()..row.end_address(), entry.initial_address()..entry.end_address());
                    canvas.paint(rows.start..rows.end.min(end), rule);
                    let is_bare = rows == function && rule == architecture.processor().frameless();
                    if !rows.is_empty() && (is_bare || rule.is_unusual()) {
                        doubts.push(Doubt { code: rows.start.max(wanted.start)..rows.end.min(end), function, is_bare });
                    }
                }
            }
        }
        doubts
    }
}

/// Reads a CIE of the section with these bytes. That happens again for each FDE, so its length is checked first.
pub fn short_cie<'data, S: UnwindSection<CfiBytes<'data>>>(
    bytes: &[u8],
) -> impl Fn(&S, &BaseAddresses, S::Offset) -> gimli::Result<gimli::CommonInformationEntry<CfiBytes<'data>>> {
    |section, bases, offset| {
        let mut entry = CfiBytes::new(bytes.get(UnwindOffset::into(offset)..).unwrap_or_default(), LittleEndian);
        match gimli::Reader::read_initial_length(&mut entry)? {
            (..=MAX_CIE_BYTES, _) => section.cie_from_offset(bases, offset),
            _ => Err(gimli::Error::UnsupportedOffset),
        }
    }
}

/// For a binary whose section headers were stripped.
fn eh_frame_by_program_header(image: &Image) -> Option<u64> {
    let address = image.headers().eh_frame_header?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(address);
    EhFrameHdr::new(image.bytes_at(address)?, LittleEndian).parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()
}
