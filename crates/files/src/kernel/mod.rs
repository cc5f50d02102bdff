//! Names for the kernel, its modules and BPF programs.
//!
//! An offset counts from the start of the kernel's text, the module or the program, so that no profile tells where
//! the kernel was loaded.

mod kallsyms;
mod landmarks;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hotspur_binary::{Functions, SourceFrame, hex};
use hotspur_profile::{BinaryId, Line};
use object::read::elf::NoteIterator;
use object::{LittleEndian, elf};
use rustc_hash::FxHashMap;

use self::kallsyms::{Kallsyms, is_generated};

const BPF: &str = "[bpf]";
const MAX_REGISTERED: usize = 16_384;
/// The shortest time before an unknown address has `/proc/kallsyms` read again. It doubles each time, and starts over
/// after a quiet spell.
const FIRST_WAIT: Duration = Duration::from_secs(1);
/// The most that the wait grows to. A module's names are trusted this long too, since nothing reports that another
/// module has taken its place.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub struct KernelSymbols {
    /// Where `proc` and `sys` are.
    root: PathBuf,
    own_code: Option<OwnCode>,
    table: Option<Kallsyms>,
    read_at: Instant,
    wait: Duration,
    /// When to read again, because of an answer that may be out of date.
    due: Option<Instant>,
    /// Code that perf reported, by its start: its end and name.
    registered: BTreeMap<u64, (u64, Box<str>)>,
    binaries: FxHashMap<String, Arc<BinaryId>>,
    functions: Functions,
    generation: u64,
    has_unknown_answers: bool,
}

/// A way to ask the kernel for the names of its own functions. With it, the table is needed only for modules and
/// generated code.
struct OwnCode {
    start: u64,
    name: Box<dyn Fn(u64) -> Option<String> + Send>,
}

/// Nothing is read until it is needed.
impl Default for KernelSymbols {
    fn default() -> Self {
        Self::under("/".into())
    }
}

impl KernelSymbols {
    fn under(root: PathBuf) -> Self {
        Self {
            root,
            own_code: None,
            table: None,
            read_at: Instant::now(),
            wait: FIRST_WAIT,
            due: None,
            registered: BTreeMap::new(),
            binaries: FxHashMap::default(),
            functions: Functions::default(),
            generation: 0,
            has_unknown_answers: false,
        }
    }

    /// `name` answers as the kernel's `%ps` does. It is not used where the kernel hides its addresses.
    pub fn name_own_code_with(&mut self, name: impl Fn(u64) -> Option<String> + Send + 'static) {
        let start = kallsyms_under(&self.root).ok().and_then(landmarks::text_start);
        self.own_code = start.map(|start| OwnCode { start, name: Box::new(name) });
    }

    /// The binary, the offset in it, and the function.
    pub fn resolve(&mut self, address: u64) -> (Arc<BinaryId>, u64, Vec<Line>) {
        let Some((binary, offset, name)) = self.ask_kernel(address).or_else(|| self.look_up(address)) else {
            self.has_unknown_answers = true;
            return (self.binary(BinaryId::KERNEL.into()), 0, vec![Line::nameless(BinaryId::KERNEL)]);
        };
        let line = self.functions.demangled_line(SourceFrame { name: name.into(), ..Default::default() });
        (self.binary(binary), offset, vec![line])
    }

    /// `None` outside the kernel's own code.
    fn ask_kernel(&mut self, address: u64) -> Option<(String, u64, String)> {
        let own = self.own_code.as_ref().filter(|_| self.registered_at(address).is_none())?;
        let offset = address.checked_sub(own.start)?;
        // A module's name follows after a space, and an unknown address is given as a number.
        let name =
            (own.name)(address).filter(|name| !name.is_empty() && !name.contains(' ') && !name.starts_with("0x"))?;
        // BPF programs have no module suffix either, and some of the kernel's own functions start with `bpf_` too. Only
        // the address tells them apart.
        (!name.starts_with("bpf_") || self.table().text.contains(&address))
            .then(|| (BinaryId::KERNEL.into(), offset, name))
    }

    fn look_up(&mut self, address: u64) -> Option<(String, u64, String)> {
        let text = self.table().text.clone();
        if !text.is_empty() && !text.contains(&address) && self.registered_at(address).is_none() {
            let wait = if self.table().find(address).is_some() { LONGEST_WAIT } else { self.wait };
            self.due = self.due.into_iter().chain([self.read_at + wait]).min();
            self.read_if_due();
        }
        self.find(address).filter(|_| !text.is_empty())
    }

    fn find(&self, address: u64) -> Option<(String, u64, String)> {
        if let Some((start, name)) = self.registered_at(address) {
            let binary = if name.starts_with("bpf_") { BPF } else { BinaryId::KERNEL };
            return Some((binary.into(), address - start, name.into()));
        }
        let table = self.table.as_ref()?;
        let symbol = table.find(address)?;
        let (binary, start) = match symbol.module {
            None => (BinaryId::KERNEL, table.text.start),
            Some((owner, _)) if is_generated(owner) => (owner, symbol.start),
            Some(module) => module,
        };
        Some((binary.into(), address - start, symbol.name.into()))
    }

    fn registered_at(&self, address: u64) -> Option<(u64, &str)> {
        let (start, (end, name)) = self.registered.range(..=address).next_back()?;
        (address < *end).then_some((*start, name))
    }

    /// Takes in code that a perf record announced.
    pub fn register(&mut self, address: u64, len: u32, name: &str) {
        let end = address.saturating_add(len.into());
        while let Some((&start, _)) = self.registered.range(..end).next_back().filter(|(_, old)| old.0 > address) {
            self.unregister(start);
        }
        if self.registered.len() < MAX_REGISTERED {
            self.registered.insert(address, (end, name.into()));
        }
        let was_named = self.table.as_ref().is_some_and(|table| table.find(address).is_some());
        self.generation += u64::from(std::mem::take(&mut self.has_unknown_answers) || was_named);
    }

    pub fn unregister(&mut self, address: u64) {
        self.registered.remove(&address);
        if let Some(table) = &mut self.table {
            table.forget(address);
            self.generation += 1;
        }
    }

    /// Changes whenever earlier answers may have changed. Also reads `/proc/kallsyms` again if that is due.
    pub fn generation(&mut self) -> u64 {
        self.read_if_due();
        self.generation
    }

    /// The address at this offset in the kernel's own code.
    pub fn text_address(&mut self, offset: u64) -> Option<u64> {
        let text = &self.table().text;
        text.start.checked_add(offset).filter(|address| text.contains(address))
    }

    /// How far `_stext`, from which offsets count, lies after `_text`.
    pub fn header_bytes(&mut self) -> u64 {
        let table = self.table();
        if table.image_start == 0 { 0 } else { table.text.start.saturating_sub(table.image_start) }
    }

    pub fn running_build_id() -> Option<String> {
        build_id(&fs::read("/sys/kernel/notes").ok()?)
    }

    /// The code that runs softirqs; `None` if addresses are hidden.
    pub fn softirq_text(&self) -> Option<Range<u64>> {
        landmarks::softirq_text(kallsyms_under(&self.root).ok()?)
    }

    /// Reads the table, unless the kernel names its own code.
    pub fn read_now(&mut self) {
        if self.own_code.is_none() {
            self.table();
        }
    }

    fn table(&mut self) -> &Kallsyms {
        self.table.get_or_insert_with(|| {
            let file = kallsyms_under(&self.root);
            let may_pass = file.as_ref().is_err_and(crate::is_shortage);
            let table = file.map(|file| Kallsyms::read(file, self.own_code.is_none())).unwrap_or_default();
            if may_pass {
                self.due = Some(Instant::now() + FIRST_WAIT);
            } else if table.text.is_empty() {
                tracing::warn!(
                    "kernel functions have no names, because /proc/kallsyms hides their addresses: \
                     give hotspur CAP_SYSLOG, and set the sysctl kernel.kptr_restrict to 0 or 1"
                );
            }
            self.read_at = Instant::now();
            table
        })
    }

    fn read_if_due(&mut self) {
        if self.due.take_if(|due| *due <= Instant::now()).is_none() {
            return;
        }
        let was_quiet = self.read_at.elapsed() > 2 * LONGEST_WAIT;
        self.wait = if was_quiet { FIRST_WAIT } else { LONGEST_WAIT.min(2 * self.wait) };
        let before = self.table.take().map(|table| (table.fingerprint, table.text));
        if before != Some((self.table().fingerprint, self.table().text.clone())) {
            self.binaries.clear();
            self.generation += 1;
        }
    }

    fn binary(&mut self, name: String) -> Arc<BinaryId> {
        let binary = self.binaries.entry(name).or_insert_with_key(|name| {
            let notes = match name.as_str() {
                BinaryId::KERNEL => "sys/kernel/notes".into(),
                module => format!("sys/module/{}/notes/.note.gnu.build-id", module.trim_matches(['[', ']'])),
            };
            let build_id = fs::read(self.root.join(notes)).ok().and_then(|notes| build_id(&notes));
            Arc::new(BinaryId::kernel(name, build_id.unwrap_or_default()))
        });
        binary.clone()
    }
}

fn kallsyms_under(root: &Path) -> io::Result<BufReader<File>> {
    File::open(root.join("proc/kallsyms")).map(BufReader::new)
}

fn build_id(notes: &[u8]) -> Option<String> {
    let notes = NoteIterator::<elf::FileHeader64<LittleEndian>>::new(LittleEndian, 4, notes).ok()?;
    (notes.map_while(Result::ok))
        .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LittleEndian) == elf::NT_GNU_BUILD_ID)
        .map(|note| hex(note.desc()))
}
