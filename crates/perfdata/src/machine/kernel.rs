//! The kernel of a recording. It gets this machine's names only if it is the same build.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use hotspur_binary::hex;
use hotspur_files::KernelSymbols;
use hotspur_pipeline::KernelNames;
use hotspur_pipeline::records::MappedCode;
use hotspur_profile::{BinaryId, Line};

use super::host::{KERNEL_PATH, SharedHost};

const MAX_PIECES: usize = 16_384;

pub struct RecordedKernel {
    host: SharedHost,
    running: KernelSymbols,
    changes: u64,
    /// Where its text began; 0 if that was hidden.
    text_start: u64,
    /// Whether that is `_text` and not `_stext`. They are equal on x86-64, but not on arm64.
    includes_header: bool,
    /// The kernel, and whether it is the one that runs here. Settled at the first sample.
    core: Option<(Arc<BinaryId>, bool)>,
    /// Modules and BPF programs, by their start.
    pieces: BTreeMap<u64, Piece>,
}

struct Piece {
    end: u64,
    binary: Arc<BinaryId>,
    /// Set if the piece is a single function, such as a BPF program.
    name: Option<Line>,
}

impl RecordedKernel {
    pub fn new(host: SharedHost) -> Self {
        Self {
            host,
            running: KernelSymbols::default(),
            changes: 0,
            text_start: 0,
            includes_header: false,
            core: None,
            pieces: BTreeMap::new(),
        }
    }

    fn add(&mut self, start: u64, piece: Piece) {
        self.changes += 1;
        if self.pieces.len() < MAX_PIECES {
            self.pieces.insert(start, piece);
        }
    }
}

impl KernelNames for RecordedKernel {
    fn map(&mut self, mapped: &MappedCode) {
        let name = mapped.name.to_string_lossy();
        if name.starts_with(KERNEL_PATH) {
            // In place of an offset, perf gives the address of the symbol that ends the name.
            (self.text_start, self.includes_header) = (mapped.file_offset, name.ends_with("]_text"));
            self.host.lock().add_build_id(KERNEL_PATH.as_ref(), &mapped.build_id);
            (self.core, self.changes) = (None, self.changes + 1);
        } else if name.starts_with('[') || name.contains(".ko") {
            let file = name.rsplit('/').next().unwrap_or_default().trim_matches(['[', ']']);
            let path = format!("[{}]", file.split(".ko").next().unwrap_or_default().replace('-', "_"));
            let listed = self.host.lock().build_id(&mapped.name);
            let build_id = hex(if mapped.build_id.is_empty() { &listed } else { &mapped.build_id });
            let binary = Arc::new(BinaryId::kernel(path, build_id));
            self.add(mapped.addresses.start, Piece { end: mapped.addresses.end, binary, name: None });
        }
    }

    fn register(&mut self, address: u64, len: u32, name: &str) {
        let path = if name.starts_with("bpf_") { "[bpf]" } else { BinaryId::KERNEL };
        let binary = Arc::new(BinaryId::kernel(path, ""));
        self.add(address, Piece { end: address.saturating_add(len.into()), binary, name: Some(Line::named(name)) });
    }

    fn unregister(&mut self, address: u64) {
        self.changes += 1;
        self.pieces.remove(&address);
    }

    fn generation(&mut self) -> u64 {
        self.changes + self.running.generation()
    }

    fn resolve(&mut self, address: u64) -> (Arc<BinaryId>, u64, Vec<Line>) {
        let (mut host, running) = (self.host.lock(), &mut self.running);
        let (core, is_running) = self.core.get_or_insert_with(|| {
            let build_id = hex(&host.build_id(Path::new(KERNEL_PATH)));
            (Arc::new(BinaryId::kernel(BinaryId::KERNEL, build_id)), host.has_this_kernel())
        });
        host.has_unnamed_kernel = !*is_running;
        if let Some((start, piece)) = self.pieces.range(..=address).next_back().filter(|(_, piece)| address < piece.end)
        {
            let offset = address - start;
            // A module has its names only where the same build still lies at the same address.
            let loaded = (*is_running && piece.name.is_none()).then(|| running.resolve(address));
            let same = loaded.filter(|(binary, at, _)| *binary == piece.binary && *at == offset);
            return same.unwrap_or_else(|| (piece.binary.clone(), offset, piece.name.iter().cloned().collect()));
        }
        let offset = address.checked_sub(self.text_start).unwrap_or(address);
        // Each boot loads the kernel at another address.
        let here = (*is_running && self.text_start != 0).then(|| {
            let header = if self.includes_header { running.header_bytes() } else { 0 };
            running.text_address(offset.checked_sub(header)?)
        });
        let here = here.flatten();
        here.map_or_else(|| (core.clone(), offset, Vec::new()), |address| running.resolve(address))
    }
}
