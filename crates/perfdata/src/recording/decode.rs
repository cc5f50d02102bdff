//! Turns a recording's records into the pipeline's, in time order.

use hotspur_abi::arch::Processor;
use hotspur_pipeline::records::perf::{Context, RawRecord, SampleFields};
use hotspur_pipeline::records::{RawSample, RecordKind, ThreadName, UserStack};
use perf_event_open_sys::bindings as sys;
use rustc_hash::FxHashMap;

use super::deferred::{Deferred, DeferredChain, Due};
use super::header::Header;
use super::losses::{LossRecord, Losses};
use super::order::Order;
use super::side_band::{self, Change};
use super::stacks::{deferred_cookie, link_register, stacks};

/// perf's bit for a register that only some arm64 processors have.
const ARM_VECTOR_LENGTH: u64 = 1 << 46;
/// The only register that `perf record -g` asks for on arm64.
const ARM_LINK_REGISTER: u64 = 1 << 30;

const CALLCHAIN_DEFERRED: u32 = 22;
const ATTRIBUTE: u32 = 64;
const BUILD_ID: u32 = 67;
const FINISHED_ROUND: u32 = 68;
const EVENT_UPDATE: u32 = 78;
const FEATURE: u32 = 80;

/// Of thread names, and of counters' totals.
const MAX_REMEMBERED: usize = 1 << 20;

pub struct Decoder {
    pub header: Header,
    pub losses: Losses,
    pub damaged_records: u64,
    pub has_foreign_stack_copies: bool,
    order: Order<Change>,
    deferred: Deferred,
    /// The time of the last record that was handed on.
    time: u64,
    thread_names: FxHashMap<u32, ThreadName>,
    /// By id and, for a counter that each thread inherits, by thread.
    counter_totals: FxHashMap<(u64, u32), u64>,
}

impl Decoder {
    pub fn new(header: Header) -> Self {
        Self {
            header,
            losses: Losses::default(),
            damaged_records: 0,
            has_foreign_stack_copies: false,
            order: Order::new(),
            deferred: Deferred::default(),
            time: 0,
            thread_names: [(0, ThreadName(*b"swapper\0\0\0\0\0\0\0\0\0"))].into_iter().collect(),
            counter_totals: FxHashMap::default(),
        }
    }

    /// Takes one record, and returns those that can now be handed on in time order.
    pub fn push(&mut self, raw: RawRecord) -> Vec<Due> {
        let due = if raw.kind == FINISHED_ROUND {
            self.order.end_round()
        } else {
            self.damaged_records += u64::from(self.decode(raw).is_none());
            self.order.take_excess()
        };
        self.apply(due)
    }

    pub fn finish(&mut self) -> Vec<Due> {
        let due = self.order.take_all();
        let mut records = self.apply(due);
        self.deferred.give_up_all(self.time, &mut records);
        records
    }

    fn decode(&mut self, raw: RawRecord) -> Option<()> {
        let (attributes, mut body) = (&mut self.header.attributes, raw.body);
        match raw.kind {
            sys::PERF_RECORD_SAMPLE => {
                let event = attributes.of_sample(body);
                if event.and_then(|event| self.sample(event, raw)).is_none() {
                    self.losses.add(LossRecord::Damaged, event.unwrap_or(0), 1);
                    return None;
                }
            }
            sys::PERF_RECORD_LOST => {
                self.losses.add(LossRecord::InRing, attributes.with_id(body.u64()?).unwrap_or(0), body.u64()?);
            }
            sys::PERF_RECORD_LOST_SAMPLES => {
                const FILTERED_ON_PURPOSE: u16 = 1 << 15;
                let (event, time) = attributes.trailer(body);
                let is_final = attributes.all.get(event)?.reads(sys::PERF_FORMAT_LOST) && time.unwrap_or(0) == 0;
                if raw.misc & FILTERED_ON_PURPOSE == 0 {
                    self.losses.add(
                        if is_final { LossRecord::FinalCount } else { LossRecord::Dropped },
                        event,
                        body.u64()?,
                    );
                }
            }
            CALLCHAIN_DEFERRED => {
                let chain = DeferredChain::parse(body, attributes.thread_in_trailer(body).unwrap_or(0))?;
                enqueue(&mut self.order, attributes.trailer(body).1, Change::Chain(chain));
            }
            ATTRIBUTE => {
                let size = body.after(4)?.u32()?.max(sys::PERF_ATTR_SIZE_VER0);
                attributes.add(body.part(size.into())?, body)?;
            }
            EVENT_UPDATE => {
                const NAME: u64 = 2;
                if let (NAME, Some(event)) = (body.u64()?, attributes.with_id(body.u64()?)) {
                    attributes.name(event, String::from_utf8_lossy(body.text()).into_owned());
                }
            }
            BUILD_ID => _ = self.header.add_build_id(raw.misc, body),
            FEATURE => _ = self.header.add_feature(body.u64()?, body),
            _ => {
                let (_, time) = attributes.trailer(body);
                side_band::changes(raw)?
                    .into_iter()
                    .flatten()
                    .for_each(|change| enqueue(&mut self.order, time, change));
            }
        }
        Some(())
    }

    fn sample(&mut self, event: usize, raw: RawRecord) -> Option<()> {
        let attributes = &self.header.attributes;
        let attribute = &attributes.all[event];
        let mut fields = SampleFields::parse(raw.body, attribute)?;
        let processor = match &self.header.architecture {
            _ if self.header.is_big_endian => None,
            Some(architecture) => Processor::named(architecture),
            // The recording names no architecture, so its register mask decides: others have more than x86-64's 24.
            None if attribute.user_registers == ARM_LINK_REGISTER => Some(Processor::Aarch64),
            None if attribute.user_registers >> 24 == 0 => Some(Processor::X86_64),
            None => Some(Processor::Aarch64)
                .filter(|it| attribute.user_registers & !ARM_VECTOR_LENGTH == it.perf_registers()),
        };
        self.has_foreign_stack_copies |= processor.is_none() && !fields.stack.is_empty();

        // A sample that reads a group of counters becomes one sample for each. Its period is what that counter has
        // counted since its last read.
        let mut periods = if fields.counters.is_empty() { vec![(event, fields.period)] } else { Vec::new() };
        for &(id, total) in &fields.counters {
            let key = (id, if attribute.is_inherited() { fields.tid } else { 0 });
            let counter = attributes.with_id(id)?;
            if self.counter_totals.len() >= MAX_REMEMBERED && !self.counter_totals.contains_key(&key) {
                return None;
            }
            let period = total.saturating_sub(self.counter_totals.insert(key, total).unwrap_or(0));
            periods.extend((period != 0).then_some((counter, period)));
        }
        let struck = Context::of(raw.misc);
        let cookie = deferred_cookie(&fields)
            .filter(|_| struck != Context::Other && !attribute.branches(sys::PERF_SAMPLE_BRANCH_CALL_STACK));
        for (counter, period) in periods {
            let (kernel_stack, user_stack) = stacks(&fields, attribute, struck, processor);
            let is_own = counter == event;
            let has_history = is_own && !attribute.branches(sys::PERF_SAMPLE_BRANCH_CALL_STACK);
            let sample = RawSample {
                event: counter,
                pid: fields.pid,
                tid: fields.tid,
                thread_name: ThreadName::default(),
                period,
                kernel_stack,
                user_stack,
                link_register: link_register(&fields, attribute, struck, processor),
                interpreted: None,
                compiled: Vec::new(),
                weight: fields.weight.filter(|_| is_own),
                data_source: fields.data_source.filter(|_| is_own),
                occurrences: 1,
                branches: if has_history { std::mem::take(&mut fields.branches) } else { Vec::new() },
            };
            let change = match (cookie, &sample.user_stack) {
                (Some(cookie), UserStack::Chain(_)) => Change::Deferred { cookie, sample: Box::new(sample) },
                _ => Change::Record(RecordKind::Sample(sample)),
            };
            enqueue(&mut self.order, fields.time, change);
        }
        Some(())
    }

    fn apply(&mut self, due: Vec<(u64, Change)>) -> Vec<Due> {
        let mut records = Vec::with_capacity(due.len());
        for (time, change) in due {
            self.time = time;
            let names = &mut self.thread_names;
            let name_of = |tid| names.get(&tid).copied();
            let name_thread = |sample: &mut RawSample| {
                sample.thread_name = name_of(sample.tid).or_else(|| name_of(sample.pid)).unwrap_or_default();
            };
            let (tid, name) = match change {
                Change::Named { tid, name } => (tid, Some(name)),
                Change::Started { tid, parent } => (tid, name_of(parent).filter(|_| parent != 0)),
                Change::Record(mut kind) => {
                    match &mut kind {
                        RecordKind::Sample(sample) => name_thread(sample),
                        // After an exec, the deferred chain would be the new program's, so waiting samples go on
                        // without one.
                        RecordKind::Exec { pid } => self.deferred.give_up(time, *pid, &mut records),
                        _ => {}
                    }
                    records.push(Due::new(time, kind));
                    continue;
                }
                Change::Ended { tid } => {
                    self.deferred.give_up(time, tid, &mut records);
                    continue;
                }
                Change::Deferred { cookie, mut sample } => {
                    name_thread(&mut sample);
                    self.deferred.add_sample(time, cookie, *sample, &mut records);
                    continue;
                }
                Change::Chain(chain) => {
                    self.deferred.add_chain(time, chain, &mut records);
                    continue;
                }
            };
            if names.len() < MAX_REMEMBERED || names.contains_key(&tid) {
                names.extend(name.map(|name| (tid, name)));
            }
        }
        records
    }
}

fn enqueue(order: &mut Order<Change>, time: Option<u64>, change: Change) {
    let bytes = match &change {
        Change::Record(kind) => kind.footprint(),
        Change::Deferred { sample, .. } => size_of::<Change>() + size_of::<RawSample>() + sample.footprint(),
        Change::Chain(chain) => size_of::<Change>() + chain.footprint(),
        _ => size_of::<Change>(),
    };
    order.push(time, bytes, change);
}
