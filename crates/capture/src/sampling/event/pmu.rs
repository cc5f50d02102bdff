//! Performance monitoring units, as sysfs describes them.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

pub const DEVICES: &str = "/sys/bus/event_source/devices";

/// `config`, `config1` and `config2` of a `perf_event_attr`.
pub type Configs = [u64; 3];
const CONFIG_NAMES: [&str; 3] = ["config", "config1", "config2"];

pub struct Pmu {
    pub name: String,
    pub type_id: u32,
    /// The CPUs that it serves; `None` for all.
    pub cpus: Option<Vec<RangeInclusive<u32>>>,
    folder: PathBuf,
}

impl Pmu {
    pub fn named(devices: &Path, name: &str) -> Option<Self> {
        let folder = devices.join(name);
        let read = |file| fs::read_to_string(folder.join(file)).ok();
        let (type_id, cpus) = (read("type")?.trim().parse().ok()?, read("cpus").and_then(|list| ranges(&list)));
        Some(Self { name: name.into(), type_id, cpus, folder })
    }

    /// `cpu`, or one for each kind of core on a hybrid CPU. None at all in most virtual machines.
    pub fn cores(devices: &Path) -> Vec<Self> {
        let names = fs::read_dir(devices).into_iter().flatten().flatten();
        let all = names.filter_map(|entry| Self::named(devices, entry.file_name().to_str()?));
        let mut cores: Vec<_> = all.filter(|pmu| pmu.name == "cpu" || pmu.cpus.is_some()).collect();
        cores.sort_by_key(|pmu| pmu.type_id);
        cores
    }

    /// Whether it is that of an Arm core. Those accept any precision and have none, and older kernels then refuse to
    /// attach a BPF program.
    pub fn is_arms(&self) -> bool {
        ["armv", "apple_"].iter().any(|prefix| self.name.starts_with(prefix))
    }

    /// The terms of an event that it lists.
    pub fn alias(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.folder.join("events").join(name)).ok()
    }

    pub fn has_term(&self, name: &str) -> bool {
        self.folder.join("format").join(name).is_file()
    }

    /// Encodes a list such as `mem-loads,ldlat=30`. Later terms win.
    pub fn encode(&self, terms: &str) -> Result<Configs, String> {
        let expand = |term: &str| self.alias(term).unwrap_or_else(|| term.into());
        let expanded: Vec<String> = terms.split(',').map(expand).collect();
        let mut configs = Configs::default();
        for term in expanded.iter().flat_map(|terms| terms.trim().split(',')).filter(|term| !term.is_empty()) {
            let (name, value) = term.split_once('=').unwrap_or((term, "1"));
            let number = value.strip_prefix("0x").map_or_else(|| value.parse(), |hex| u64::from_str_radix(hex, 16));
            let mut rest = number.map_err(|_| format!("its term `{term}` needs a number"))?;
            let (config, fields) = self.format(name).ok_or_else(|| {
                format!("the PMU {} has no event or term `{name}`; see {DEVICES}/{0}/events and format", self.name)
            })?;
            for bit in fields.into_iter().flatten().take(64).filter(|bit| *bit < 64) {
                configs[config] = configs[config] & !(1 << bit) | (rest & 1) << bit;
                rest >>= 1;
            }
            if rest != 0 {
                return Err(format!("the value of its term `{term}` is too large"));
            }
        }
        Ok(configs)
    }

    /// Which config a term goes in, and at which bits, lowest first.
    fn format(&self, term: &str) -> Option<(usize, Vec<RangeInclusive<u32>>)> {
        let index = |name: &str| CONFIG_NAMES.iter().position(|known| *known == name);
        if let Some(config) = index(term) {
            return Some((config, vec![0..=63]));
        }
        let format = fs::read_to_string(self.folder.join("format").join(term)).ok()?;
        let (config, bits) = format.split_once(':')?;
        Some((index(config)?, ranges(bits)?))
    }
}

/// A list such as `0-7,12`.
fn ranges(list: &str) -> Option<Vec<RangeInclusive<u32>>> {
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter(|text| !text.is_empty()).map(range).collect()
}
