//! The names of PLT stubs. A stub jumps through a slot, whose relocation names the function.

use std::ops::Range;

use object::{LittleEndian, elf};

use crate::Image;
use crate::elf::relocations::relocations;
use crate::names::symbol_table::{RawTable, Symbol, alias_rank};

pub const PLT_SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

/// The link-time address and the bytes of the section of stubs that has this address.
pub fn stubs_around(image: &Image, address: u64) -> Option<(u64, &[u8])> {
    PLT_SECTIONS.iter().find_map(|name| {
        let section = image.section_entry(name)?;
        let offset = address.checked_sub(section.link_address)?;
        (offset < section.file_range.len() as u64).then(|| (section.link_address, image.stored_bytes(section)))
    })
}

/// `indirect_relocation` is the type of those that call a resolver, and have no symbol.
pub fn stub_symbol(image: &Image, range: Range<u64>, slot: u64, indirect_relocation: u32) -> Option<Symbol<'static>> {
    let name = format!("{}@plt", String::from_utf8_lossy(slot_name(image, slot, indirect_relocation)?));
    Some(Symbol { name: name.into(), range })
}

fn slot_name(image: &Image, slot: u64, indirect_relocation: u32) -> Option<&[u8]> {
    // The search runs backwards, since relocations that have a symbol come last in .rela.dyn.
    let mut all =
        [".rela.plt", ".rela.iplt", ".rela.dyn"].iter().flat_map(|name| relocations(image, name).iter().rev());
    let relocation = all.find(|relocation| relocation.r_offset.get(LittleEndian) == slot)?;
    let table = |name| RawTable::new(image, image.section_entry(name)?);
    let name = if relocation.r_type(LittleEndian, false) == indirect_relocation {
        let resolver = relocation.r_addend.get(LittleEndian) as u64;
        let table = table(".symtab").or_else(|| table(".dynsym"))?;
        let ifuncs = table.iter().filter(|symbol| symbol.kind == elf::STT_GNU_IFUNC && symbol.start == resolver);
        ifuncs.take(256).map(|symbol| table.name(symbol.name)).min_by_key(|name| alias_rank(name))?
    } else {
        let table = table(".dynsym")?;
        table.name(table.get(relocation.r_sym(LittleEndian, false) as usize)?.name)
    };
    (!name.is_empty()).then_some(name)
}
