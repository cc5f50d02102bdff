//! One reading of `/proc/kallsyms`, kept compact.

use std::hash::{Hash, Hasher};
use std::io::BufRead;
use std::ops::Range;

use rustc_hash::FxHasher;

const MAX_SYMBOLS: usize = 1 << 20;
const PAGE: u64 = 4096;
/// The owner of the kernel's own symbols.
const CORE: u16 = 0;

#[derive(Default)]
pub struct Kallsyms {
    entries: Vec<KallsymsEntry>,
    names: String,
    /// The kernel itself, then each module.
    owners: Vec<SymbolOwner>,
    pub text: Range<u64>,
    /// `_text`, or 0 if it is not listed. On arm64 a header lies between it and the code.
    pub image_start: u64,
    /// A hash of the symbols outside the kernel itself, which are the only ones that can change.
    pub fingerprint: u64,
}

struct KallsymsEntry {
    start: u64,
    name: u32,
    /// Zero for data, which only marks where code ends.
    name_len: u16,
    owner: u16,
}

struct SymbolOwner {
    /// In brackets, as in `[ext4]`.
    name: String,
    text_start: u64,
}

pub struct KernelSymbol<'table> {
    pub name: &'table str,
    pub start: u64,
    /// The module's name and the start of its code. `None` in the kernel itself.
    pub module: Option<(&'table str, u64)>,
}

impl Kallsyms {
    /// Empty if the addresses are hidden. Without `keeps_core`, the kernel's own functions are left out, and only their
    /// range is kept.
    pub fn read(mut input: impl BufRead, keeps_core: bool) -> Self {
        let mut table = Self { owners: vec![SymbolOwner { name: String::new(), text_start: 0 }], ..Self::default() };
        let (mut line, mut hasher) = (Vec::new(), FxHasher::default());
        while table.entries.len() < MAX_SYMBOLS && input.read_until(b'\n', &mut line).is_ok_and(|len| len > 0) {
            if table.add(&String::from_utf8_lossy(&line), keeps_core).is_some_and(|owner| owner != CORE) {
                line.hash(&mut hasher);
            }
            line.clear();
        }
        table.fingerprint = hasher.finish();
        // The kernel's code outside `text` was freed after boot, and its addresses may have been reused.
        table.entries.retain(|entry| entry.owner != CORE || table.text.contains(&entry.start));
        // Of several names for one address, the kernel lists the best first.
        table.entries.sort_unstable_by_key(|entry| (entry.start, entry.name_len == 0, entry.name));
        table.entries.dedup_by_key(|entry| entry.start);
        table.entries.shrink_to_fit();
        table.names.shrink_to_fit();
        table
    }

    /// `ADDRESS TYPE name [module]`
    fn add(&mut self, line: &str, keeps_core: bool) -> Option<u16> {
        let mut fields = line.split_ascii_whitespace();
        let (start, kind, name, module) = (fields.next()?, fields.next()?, fields.next()?, fields.next());
        // Padding before each function, which never runs.
        if name.starts_with("__pfx_") || name.starts_with("__cfi_") {
            return None;
        }
        let start = u64::from_str_radix(start, 16).ok().filter(|start| *start != 0)?;
        let is_text = matches!(kind, "t" | "T" | "w" | "W");
        if let Some(bound) = self.bound(name).filter(|_| module.is_none()) {
            *bound = start;
            return None;
        }
        let owner = match module {
            Some(module) => self.owner(module, if is_text { start } else { u64::MAX })?,
            None => (is_text && keeps_core).then_some(CORE)?,
        };
        // Markers of a section's bounds share their address with a function, and would hide its name.
        if name.ends_with("_text_start") || name.ends_with("_text_end") {
            return None;
        }
        let name = if is_text { name } else { "" };
        self.entries.push(KallsymsEntry {
            start,
            name: self.names.len() as u32,
            name_len: name.len().try_into().ok()?,
            owner,
        });
        self.names.push_str(name);
        Some(owner)
    }

    fn bound(&mut self, marker: &str) -> Option<&mut u64> {
        match marker {
            "_text" => Some(&mut self.image_start),
            "_stext" => Some(&mut self.text.start),
            "_etext" => Some(&mut self.text.end),
            _ => None,
        }
    }

    fn owner(&mut self, name: &str, text_address: u64) -> Option<u16> {
        let index = self.owners.iter().rposition(|owner| owner.name == name).unwrap_or_else(|| {
            self.owners.push(SymbolOwner { name: name.into(), text_start: u64::MAX });
            self.owners.len() - 1
        });
        self.owners[index].text_start = self.owners[index].text_start.min(text_address);
        index.try_into().ok()
    }

    /// kallsyms has no sizes. A function ends at the next one of its module, and the last at the end of its page.
    pub fn find(&self, address: u64) -> Option<KernelSymbol<'_>> {
        let index = self.entries.partition_point(|entry| entry.start <= address);
        let entry = self.entries[..index].last().filter(|entry| entry.name_len > 0)?;
        let owner = &self.owners[usize::from(entry.owner)];
        let covers = if entry.owner == CORE {
            self.text.contains(&address)
        } else {
            let next = self.entries.get(index).filter(|next| next.owner == entry.owner && next.name_len > 0);
            (next.is_some() && !is_generated(&owner.name)) || address / PAGE == entry.start / PAGE
        };
        covers.then(|| KernelSymbol {
            name: &self.names[entry.name as usize..][..entry.name_len.into()],
            start: entry.start,
            module: (entry.owner != CORE).then_some((&owner.name, owner.text_start)),
        })
    }

    pub fn forget(&mut self, start: u64) {
        if let Ok(index) = self.entries.binary_search_by_key(&start, |entry| entry.start) {
            self.entries[index].name_len = 0;
        }
    }
}

/// Whether an owner stands for scattered pieces of code, such as BPF programs, and not for a module.
pub fn is_generated(owner: &str) -> bool {
    owner == "[bpf]" || owner.starts_with("[__builtin__")
}
