//! Loads the BPF object and hands out its maps.

use std::error::Error;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aya::maps::{Array, HashMap, Map, MapData, PerCpuArray, RingBuf};
use aya::programs::{PerfEvent, ProgramFd, RawTracePoint};
use aya::{Ebpf, EbpfLoader};
use hotspur_abi::config::{DroppedSamples, EventState, MAX_BLOCKED_TASKS, ProgramConfig};
use hotspur_abi::deep_stack::PAGE_BYTES;
use hotspur_abi::exclusions::EXCLUSION_SLOTS;
use hotspur_abi::marks::{MARK_WORDS, MarkPlace};
use hotspur_abi::sample::MAX_KERNEL_FRAMES;
use hotspur_abi::waits::WaitingThread;
use hotspur_memory::MemoryBudget;
use hotspur_pipeline::{KernelExclusions, TableSizes};
use rustc_hash::FxHashSet;
use rustix::process::{Resource, Rlimit};

use super::decode::address_bits;
use super::kernel_namer::KernelNamer;
use super::kernel_plans::KernelPlans;
use super::kernel_tables::KernelTables;
use super::refusal::{self, explain};
use super::{CaptureError, SharedMemory, btf, privileges};
use crate::UnwindSettings;

#[cfg(target_arch = "x86_64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../bpf/hotspur.x86_64.o");
#[cfg(target_arch = "aarch64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../bpf/hotspur.aarch64.o");

pub struct ProgramSettings {
    pub budget: MemoryBudget,
    pub pid_namespace: u32,
    pub softirq_code: Range<u64>,
    pub marks_processes: bool,
    pub targets_are_marked: bool,
    pub follows_waits: bool,
    pub has_cpu_limit: bool,
    /// How many perf events may be open, counting all CPUs that could ever come online.
    pub perf_events: usize,
    pub ring_bytes: u64,
    pub deep_ring_bytes: u64,
    /// How many processes' interpreters can be walked; 0 on a kernel where that is not safe.
    pub interpreters: u32,
    pub walked_processes: u32,
    pub unwind: UnwindSettings,
}

pub struct Programs {
    /// The first field, so that it is dropped before any map is closed.
    _sampling: Arc<()>,
    pub samples: RingBuf<MapData>,
    /// Becomes readable when a target execs.
    pub doorbell: RingBuf<MapData>,
    pub deep_stacks: RingBuf<MapData>,
    pub marks: Marks,
    pub exclusions: Option<KernelExclusions>,
    pub kernel_tables: Option<KernelTables>,
    pub kernel_plans: Option<KernelPlans>,
    pub kernel_namer: Option<KernelNamer>,
    sampler: ProgramFd,
    wait_starter: Option<ProgramFd>,
    events: HashMap<MapData, u64, MapValue<{ size_of::<EventState>() }>>,
    blocked: HashMap<MapData, u64, MapValue<{ size_of::<WaitingThread>() }>>,
    dropped: PerCpuArray<MapData, MapValue<{ size_of::<DroppedSamples>() }>>,
    slowdown: Array<MapData, u32>,
    nanos_spent: PerCpuArray<MapData, u64>,
    log: aya_log::EbpfLogger<&'static dyn log::Log>,
    /// Keeps the tracepoints attached.
    _object: Arc<Mutex<Ebpf>>,
}

/// aya has its own `Pod`, which the shared layouts cannot implement; they cross as bytes.
pub type MapValue<const N: usize> = [u8; N];

type AnyError = Box<dyn Error + 'static>;

impl Programs {
    pub fn load(settings: &ProgramSettings, walk_in_kernel: bool) -> Result<Self, CaptureError> {
        // Linux 5.10 charges maps to this limit, and all versions charge perf rings to it.
        let limit = rustix::process::getrlimit(Resource::Memlock).maximum;
        let raise = |to| rustix::process::setrlimit(Resource::Memlock, Rlimit { current: to, maximum: to });
        let _ = raise(None).or_else(|_| raise(limit));

        let config = ProgramConfig {
            softirq_start: settings.softirq_code.start,
            softirq_end: settings.softirq_code.end,
            wakeup_bytes: settings.ring_bytes / 4,
            stack_copy_bytes: settings.unwind.stack_copy,
            pid_namespace: settings.pid_namespace,
            targets_are_marked: settings.targets_are_marked.into(),
            max_kernel_frames: privileges::kernel_setting("perf_event_max_stack")
                .map_or(MAX_KERNEL_FRAMES, |frames| MAX_KERNEL_FRAMES.min(frames as usize))
                as u32,
            walks_interpreters: (settings.interpreters > 0).into(),
            has_cpu_limit: settings.has_cpu_limit.into(),
            address_bits: address_bits(),
            offsets: btf::kernel_offsets()?,
        };
        let load = |config| Self::try_load(settings, &config, walk_in_kernel);
        // Without the BPF JIT, the kernel refuses our programs' tail calls. So try again without runtimes, which need
        // them.
        let without_runtimes = |error| {
            if walk_in_kernel {
                Err(error)
            } else {
                load(ProgramConfig { walks_interpreters: 0, ..config }).map_err(|_| error)
            }
        };
        load(config).or_else(without_runtimes).map_err(|error| explain(&*error))
    }

    fn try_load(settings: &ProgramSettings, config: &ProgramConfig, walk: bool) -> Result<Self, AnyError> {
        let mut sizes = if walk { TableSizes::within(settings.unwind.table_budget) } else { TableSizes::UNUSED };
        sizes.processes = sizes.processes.min(settings.walked_processes);
        let mark_words = if settings.marks_processes { MARK_WORDS } else { 1 };
        // aya parses the kernel's BTF though we do not use it. Free that memory before the maps take theirs.
        let mut loader = EbpfLoader::new();
        loader.btf(None);
        settings.budget.settle();
        let mut object = loader
            .override_global("CONFIG", bytemuck::bytes_of(config), true)
            .map_max_entries("SAMPLES", settings.ring_bytes as u32)
            .map_max_entries("DEEP_STACKS", if walk { settings.deep_ring_bytes } else { PAGE_BYTES } as u32)
            .map_max_entries("EVENTS", settings.perf_events as u32)
            .map_max_entries("MARKS", mark_words)
            .map_max_entries("BLOCKED", if settings.follows_waits { MAX_BLOCKED_TASKS } else { 1 })
            .map_max_entries("PROCESSES", sizes.processes)
            .map_max_entries("INTERPRETERS", settings.interpreters.max(1))
            .map_max_entries("CHUNKS", sizes.chunks)
            .map_max_entries("ROWS", sizes.rows)
            .verifier_log_level(refusal::LOG_LEVEL)
            .load(OBJECT)?;

        let mut load_for_event = |name: &'static str| -> Result<ProgramFd, AnyError> {
            let program: &mut PerfEvent = object.program_mut(name).ok_or(name)?.try_into()?;
            program.load()?;
            Ok(program.fd()?.try_clone()?)
        };
        let sampler = load_for_event(if walk { "sample_and_walk" } else { "sample_and_copy" })?;
        let wait_starter = settings.follows_waits.then(|| load_for_event("start_wait")).transpose()?;
        let hooks = [
            ("on_fork", "sched_process_fork", true),
            ("on_exec", "sched_process_exec", true),
            ("on_exit", "sched_process_exit", true),
            ("on_switch", "sched_switch", settings.follows_waits),
        ];
        for (name, tracepoint, _) in hooks.into_iter().filter(|(.., needed)| *needed) {
            let hook: &mut RawTracePoint = object.program_mut(name).ok_or(name)?.try_into()?;
            hook.load()?;
            hook.attach(tracepoint)?;
        }

        let log = aya_log::EbpfLogger::init(&mut object)?;
        let (object, sampling) = (Arc::new(Mutex::new(object)), Arc::new(()));
        let take = |name: &'static str| object.lock().ok().and_then(|mut object| object.take_map(name)).ok_or(name);
        let (plans, samplers) = (take("INTERPRETERS")?.try_into()?, take("SAMPLERS")?.try_into()?);
        let kernel_tables = if walk {
            let rows = map_array(&object, "ROWS", sizes.rows as usize * 8)?;
            Some(KernelTables::new(rows, take("CHUNKS")?.try_into()?, take("PROCESSES")?.try_into()?, sizes.processes))
        } else {
            None
        };
        Ok(Self {
            samples: take("SAMPLES")?.try_into()?,
            doorbell: take("DOORBELL")?.try_into()?,
            deep_stacks: take("DEEP_STACKS")?.try_into()?,
            marks: Marks(map_array(&object, "MARKS", mark_words as usize * 8)?),
            exclusions: Some(KernelExclusions(map_array(&object, "EXCLUSIONS", EXCLUSION_SLOTS as usize * 8)?)),
            events: take("EVENTS")?.try_into()?,
            blocked: take("BLOCKED")?.try_into()?,
            dropped: take("DROPPED")?.try_into()?,
            slowdown: take("SLOWDOWN")?.try_into()?,
            nanos_spent: take("NANOS_SPENT")?.try_into()?,
            kernel_tables,
            kernel_namer: KernelNamer::load(&object),
            kernel_plans: (config.walks_interpreters != 0).then(|| KernelPlans {
                object: Arc::downgrade(&object),
                sampling: Arc::downgrade(&sampling),
                plans,
                samplers,
                walks: walk,
                is_loaded: [None; 2],
            }),
            sampler,
            wait_starter,
            log,
            _sampling: sampling,
            _object: object.clone(),
        })
    }

    pub fn sampler(&self) -> BorrowedFd<'_> {
        self.sampler.as_fd()
    }

    /// The program that starts a wait's clock, to be attached to the leader of an off-CPU event.
    pub fn wait_starter(&self) -> Option<BorrowedFd<'_>> {
        self.wait_starter.as_ref().map(AsFd::as_fd)
    }

    pub fn register_event(&mut self, id: u64, state: EventState) -> Result<(), CaptureError> {
        self.events.insert(id, bytemuck::cast::<_, MapValue<_>>(state), 0).map_err(|error| explain(&error))
    }

    pub fn unregister_event(&mut self, id: u64) {
        // It is there, so this cannot fail.
        let _ = self.events.remove(&id);
    }

    /// How many of an event's samples have not reached the ring, since the start.
    pub fn dropped(&self, event: usize) -> Option<DroppedSamples> {
        let by_cpu = self.dropped.get(&(event as u32), 0).ok()?;
        by_cpu.iter().map(|bytes| bytemuck::cast::<_, DroppedSamples>(*bytes)).reduce(|total, more| DroppedSamples {
            ring_full: total.ring_full + more.ring_full,
            ring_busy: total.ring_busy + more.ring_busy,
        })
    }

    /// Has the kernel keep one in so many samples.
    pub fn slow_down(&mut self, one_in: u32) {
        // The entry is there, so this cannot fail.
        let _ = self.slowdown.set(0, one_in, 0);
    }

    /// The CPU time that the BPF programs have spent on samples since the start. It is counted only under a CPU limit.
    pub fn time_spent(&self) -> Duration {
        Duration::from_nanos(self.nanos_spent.get(&0, 0).map_or(0, |by_cpu| by_cpu.iter().sum()))
    }

    /// The threads whose waits the kernel has still to report the end of.
    pub fn awaited_threads(&self) -> FxHashSet<u32> {
        // Iterating a BPF map starts over if the current key is evicted, so bound it.
        let entries = self.blocked.iter().take(2 * MAX_BLOCKED_TASKS as usize).flatten();
        entries.map(|(_, bytes)| bytemuck::cast::<_, WaitingThread>(bytes).awaited_tid as u32).collect()
    }

    pub fn flush_log(&mut self) {
        self.log.flush();
    }
}

/// Which processes are targets, by pid. The kernel keeps it up to date as they fork.
pub struct Marks(SharedMemory);

impl Marks {
    pub fn get(&self, pid: u32) -> u8 {
        let place = MarkPlace::of(pid);
        self.0.words().get(place.word as usize).map_or(0, |word| place.read(word.load(Relaxed)))
    }

    pub fn set(&self, pid: u32, mark: u8) {
        let place = MarkPlace::of(pid);
        if let Some(word) = self.0.words().get(place.word as usize) {
            word.update(Relaxed, Relaxed, |word| word.wrapping_add(place.change(word, mark)));
        }
    }
}

/// The map stays in the object, since a program that is loaded later refers to it by its descriptor.
fn map_array(object: &Mutex<Ebpf>, name: &'static str, bytes: usize) -> Result<SharedMemory, AnyError> {
    let object = object.lock().map_err(|_| name)?;
    let Some(Map::Array(data)) = object.map(name) else { return Err("a map is not an array".into()) };
    Ok(SharedMemory::map(data.fd().as_fd(), bytes)?)
}
