//! The code that the kernel maps into every process.

use std::fs;

use gimli::{BaseAddresses, EhFrame, LittleEndian, UnwindSection};
use object::elf;

use super::image::Image;
use super::stubs::jump_target;
use super::symbol_table::{RawTable, Symbol, alias_rank};

impl Image {
    /// The agent's own vDSO, which is that of every 64-bit process.
    #[allow(unsafe_code, reason = "the vDSO is in no file")]
    pub fn vdso() -> Option<Self> {
        let maps = fs::read("/proc/self/maps").ok()?;
        let maps = String::from_utf8_lossy(&maps);
        let line = maps.lines().find(|line| line.split_whitespace().nth(5) == Some("[vdso]"))?;
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let (start, end) = (usize::from_str_radix(start, 16).ok()?, usize::from_str_radix(end, 16).ok()?);
        // SAFETY: the kernel keeps this range mapped, readable and constant for the life of the process.
        Self::from_bytes(unsafe { std::slice::from_raw_parts(start as *const u8, end - start) }.to_vec()).ok()
    }
}

/// Whether this is a vDSO, by its library name.
pub fn is_vdso(image: &Image) -> bool {
    let strings = image.section_entry(".dynstr").map(|section| image.stored_bytes(section)).unwrap_or_default();
    strings.len() < 4096 && strings.split(|byte| *byte == 0).any(|string| string == b"linux-vdso.so.1")
}

/// The vDSO is stripped, and an exported function may be one jump to an unnamed body. The unwind data has its extent.
pub fn body_at(image: &Image, address: u64) -> Option<Symbol<'_>> {
    let section = image.section(".eh_frame").filter(|section| section.data.len() < 64 << 10)?;
    let bases = BaseAddresses::default().set_eh_frame(section.link_address);
    let frames = EhFrame::new(&section.data, LittleEndian);
    let body = frames.fde_for_address(&bases, address, EhFrame::cie_from_offset).ok()?;
    let table = RawTable::new(image, image.section_entry(".dynsym")?)?;
    let entries = table.iter().filter(|symbol| {
        let target = image.bytes_at(symbol.start).and_then(|code| jump_target(code, symbol.start));
        symbol.kind == elf::STT_FUNC && target == Some(body.initial_address())
    });
    let name = entries.map(|symbol| table.name(symbol.name)).min_by_key(|name| alias_rank(name))?;
    Some(Symbol { name: String::from_utf8_lossy(name), range: body.initial_address()..body.end_address() })
}
