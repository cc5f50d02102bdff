//! From perf's events to a profile's.

use std::collections::BTreeMap;
use std::sync::Arc;

use hotspur_pipeline::records::perf::Attribute;
use hotspur_profile::Event;
use perf_event_open_sys::bindings as sys;

const HARDWARE: &str = "cycles instructions cache-references cache-misses branches branch-misses bus-cycles \
    stalled-cycles-frontend stalled-cycles-backend ref-cycles";
const SOFTWARE: &str = "cpu-clock task-clock page-faults context-switches cpu-migrations minor-faults major-faults \
    alignment-faults emulation-faults dummy bpf-output cgroup-switches";
const CORE_PMUS: [&str; 4] = ["cpu", "cpu_core", "cpu_atom", "cpu_lowpower"];

/// One for each attribute. The kinds of core in a hybrid CPU get the same name, and so merge. Events that could
/// count one thing twice, such as `cycles` and `cycles:u`, keep their full names.
pub fn events(attributes: &[Attribute]) -> Vec<Arc<Event>> {
    let full_names: Vec<_> = attributes.iter().map(|it| it.name.clone().unwrap_or_else(|| default_name(it))).collect();
    let short_names: Vec<_> = attributes.iter().zip(&full_names).map(|(it, name)| short_name(it, name)).collect();
    let mut uses = BTreeMap::<_, usize>::new();
    short_names.iter().for_each(|name| *uses.entry(name).or_default() += 1);
    let mut full_uses = BTreeMap::<String, usize>::new();
    // Equal names get `:2`, `:3` and so on. They occur when a cut-off file has lost the names that told its events
    // apart.
    let mut numbered = |full: &String| match *full_uses.entry(full.clone()).and_modify(|uses| *uses += 1).or_insert(1) {
        1 => full.clone(),
        nth => format!("{full}:{nth}"),
    };
    let event = |((attribute, full), short): ((&Attribute, &String), &(&str, &str))| {
        let is_ambiguous = uses[short] > 1;
        let period = match (attribute.has_frequency(), is_clock(attribute)) {
            (false, _) => attribute.rate,
            (true, true) => 1_000_000_000_u64.checked_div(attribute.rate).unwrap_or(0),
            (true, false) => 0,
        };
        let weights = sys::PERF_SAMPLE_WEIGHT | sys::PERF_SAMPLE_WEIGHT_STRUCT | sys::PERF_SAMPLE_DATA_SRC;
        Arc::new(Event {
            name: if is_ambiguous { numbered(full) } else { short.1.into() },
            unit: if is_clock(attribute) { "nanoseconds" } else { "count" }.into(),
            period: period.try_into().unwrap_or(0),
            weight_unit: attribute.samples(weights).then(|| "cycles".into()),
        })
    };
    attributes.iter().zip(&full_names).zip(&short_names).map(event).collect()
}

fn is_clock(attribute: &Attribute) -> bool {
    attribute.kind == sys::PERF_TYPE_SOFTWARE && attribute.config <= sys::PERF_COUNT_SW_TASK_CLOCK.into()
}

/// For a recording that has lost its names, or never had any.
fn default_name(attribute: &Attribute) -> String {
    let Attribute { kind, config, .. } = *attribute;
    // On a hybrid CPU, the upper half names the PMU.
    let listed = |names: &str| names.split(' ').nth(config as u32 as usize).map(String::from);
    let known = match kind {
        sys::PERF_TYPE_HARDWARE if config >> 32 != 0 => {
            listed(HARDWARE).map(|name| format!("pmu{}/{name}/", config >> 32))
        }
        sys::PERF_TYPE_HARDWARE => listed(HARDWARE),
        sys::PERF_TYPE_SOFTWARE => listed(SOFTWARE),
        sys::PERF_TYPE_RAW => Some(format!("r{config:x}")),
        _ => None,
    };
    known.unwrap_or_else(|| format!("pmu{kind}/config={config:#x}/"))
}

/// The PMU that the name gives, if any, and the event without modifiers.
fn short_name<'a>(attribute: &Attribute, name: &'a str) -> (&'a str, &'a str) {
    let before = |text: &'a str, ends: &[char]| text.split(ends).next().unwrap_or_default();
    if is_clock(attribute) {
        return ("", "cpu");
    }
    if matches!(attribute.kind, sys::PERF_TYPE_TRACEPOINT | sys::PERF_TYPE_BREAKPOINT) {
        return ("", name.match_indices(':').nth(1).map_or(name, |(modifiers, _)| &name[..modifiers]));
    }
    let Some(((pmu, terms), end)) = name.split_once('/').zip(name.rfind('/')) else {
        return ("", before(name, &[':']));
    };
    let is_core = CORE_PMUS.contains(&pmu) || pmu.starts_with("armv") || attribute.kind == sys::PERF_TYPE_HARDWARE;
    match before(terms, &[',', ':', '/']) {
        "" => (pmu, pmu),
        event if is_core && !event.contains('=') => (pmu, event),
        _ => (pmu, &name[..=end]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(given: &[(u32, &str)]) -> Vec<String> {
        let attribute = |&(kind, name): &(u32, &str)| {
            let mut attribute = Attribute::default();
            (attribute.kind, attribute.name) = (kind, Some(name.into()));
            attribute
        };
        events(&given.iter().map(attribute).collect::<Vec<_>>()).iter().map(|event| event.name.clone()).collect()
    }

    #[test]
    fn names_lose_their_modifiers() {
        for (kind, given, expected) in [
            (1, "cpu-clock:pppH", "cpu"),
            (0, "cycles:ppp", "cycles"),
            (4, "cpu/mem-loads,ldlat=30/P", "mem-loads"),
            (4, "cpu/event=0xc4,umask=1/u", "cpu/event=0xc4,umask=1/"),
            (11, "ibs_op//", "ibs_op"),
            (2, "sched:sched_switch", "sched:sched_switch"),
            (2, "sched:sched_switch:k", "sched:sched_switch"),
        ] {
            assert_eq!(names(&[(kind, given)]), [expected]);
        }
    }

    #[test]
    fn kinds_of_core_merge_and_overlapping_events_do_not() {
        assert_eq!(names(&[(0, "cpu_core/cycles:ppp/"), (0, "cpu_atom/cycles/P")]), ["cycles", "cycles"]);
        assert_eq!(names(&[(0, "cycles"), (0, "cycles:u")]), ["cycles", "cycles:u"]);
    }
}
