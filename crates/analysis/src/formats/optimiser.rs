//! One binary's counts, in the text formats that optimisers read.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use hotspur_profile::{BinaryId, Branches, EventProfile, Site};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Optimiser {
    /// For `create_llvm_prof` or `create_gcov` with `--profiler=text`.
    AutoFdo,
    /// For `llvm-profgen --unsymbolized-profile --use-offset=false`.
    Llvm,
    /// For `perf2bolt --pa`.
    Bolt,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the profile has no link-time addresses for {0}, as the file was not at hand; convert the perf.data again with --symfs DIR, or use --to autofdo"
)]
pub struct NoLinkAddresses(String);

/// Counts by two addresses.
type ByAddresses<Value> = BTreeMap<(u64, u64), Value>;

pub struct OptimiserProfile {
    format: Optimiser,
    /// How often each ran, and for how many of those runs it was entered from another function.
    ranges: ByAddresses<[i64; 2]>,
    /// How often each was taken, and mispredicted.
    branches: ByAddresses<[i64; 2]>,
    samples: BTreeMap<u64, i64>,
}

/// The files that have branch records or samples, the busiest first, each with its number of both.
pub fn optimisable<'a>(branches: &'a Branches, samples: Option<&'a EventProfile>) -> Vec<(&'a BinaryId, [i64; 2])> {
    let taken = branches.edges.iter().map(|(edge, totals)| (&edge.from.location, 0, totals.count));
    let stacks = samples.into_iter().flat_map(|samples| &samples.stacks);
    let leaves = stacks.filter_map(|(key, totals)| Some((key.stack.first()?, 1, totals.samples)));
    let mut binaries = BTreeMap::<&BinaryId, [i64; 2]>::new();
    for (location, kind, count) in taken.chain(leaves) {
        if let Some(binary) = location.binary().filter(|binary| binary.is_file()) {
            let sum = &mut binaries.entry(binary).or_default()[kind];
            *sum = sum.saturating_add(count);
        }
    }
    let mut binaries = Vec::from_iter(binaries);
    binaries.sort_by_key(|(_, counts)| Reverse(*counts));
    binaries
}

impl OptimiserProfile {
    pub fn new(
        format: Optimiser,
        binary: &BinaryId,
        branches: &Branches,
        samples: Option<&EventProfile>,
    ) -> Result<Self, NoLinkAddresses> {
        let is_ours = |other: &BinaryId| other.is_same_build(binary);
        let address = |site: &Site| match site.location.binary() {
            Some(other) if is_ours(other) && format == Optimiser::AutoFdo => Ok(Some(site.offset())),
            Some(other) if is_ours(other) => {
                site.link_address.map(Some).ok_or_else(|| NoLinkAddresses(binary.name().into()))
            }
            _ => Ok(None),
        };
        let add = |sums: &mut [i64; 2], values: [i64; 2]| *sums = [0, 1].map(|at| sums[at].saturating_add(values[at]));
        let mut profile =
            Self { format, ranges: ByAddresses::new(), branches: ByAddresses::new(), samples: BTreeMap::new() };

        let mut arrivals = FxHashMap::<&Site, [i64; 2]>::default();
        for (edge, totals) in &branches.edges {
            let from_outside = if edge.from.is_in_function_of(&edge.to) { 0 } else { totals.count };
            add(arrivals.entry(&edge.to).or_default(), [totals.count, from_outside]);
            // Each tool has its own address for code outside the binary.
            let ends = match (address(&edge.from)?, address(&edge.to)?, format) {
                (Some(from), Some(to), _) => (from, to),
                (None, Some(to), Optimiser::Llvm) => (1, to),
                (None, Some(to), Optimiser::Bolt) => (0, to),
                (Some(from), None, Optimiser::Bolt) => (from, 0),
                _ => continue,
            };
            add(profile.branches.entry(ends).or_default(), [totals.count, totals.mispredicts]);
        }
        // BOLT does not disassemble stubs, and would report their blocks as signs of another build.
        let is_stub = |site: &Site| site.function().is_some_and(|name| name.ends_with("@plt"));
        for (block, totals) in
            branches.blocks.iter().filter(|(block, _)| format != Optimiser::Bolt || !is_stub(&block.start))
        {
            let Some(ends) = address(&block.start)?.zip(address(&block.end)?) else { continue };
            let [all, outside] = arrivals.get(&block.start).copied().unwrap_or_default().map(i128::from);
            let entered = (i128::from(totals.count) * outside).checked_div(all).unwrap_or(0);
            add(profile.ranges.entry(ends).or_default(), [totals.count, entered as i64]);
        }
        for (key, totals) in samples.into_iter().flat_map(|samples| &samples.stacks) {
            if let Some(leaf) = key.stack.first().filter(|leaf| leaf.binary().is_some_and(|other| is_ours(other))) {
                let sum = profile.samples.entry(leaf.offset()).or_default();
                *sum = sum.saturating_add(totals.samples.max(0));
            }
        }
        Ok(profile)
    }

    pub fn has_ranges(&self) -> bool {
        !self.ranges.is_empty()
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.format == Optimiser::Bolt {
            return self.write_bolt(out);
        }
        writeln!(out, "{}", self.ranges.len())?;
        self.ranges.iter().try_for_each(|((start, end), [count, _])| writeln!(out, "{start:x}-{end:x}:{count}"))?;
        if self.format == Optimiser::AutoFdo {
            writeln!(out, "{}", self.samples.len())?;
            self.samples.iter().try_for_each(|(offset, count)| writeln!(out, "{offset:x}:{count}"))?;
        }
        writeln!(out, "{}", self.branches.len())?;
        self.branches.iter().try_for_each(|((from, to), [count, _])| writeln!(out, "{from:x}->{to:x}:{count}"))
    }

    fn write_bolt(&self, out: &mut dyn Write) -> io::Result<()> {
        let location = |address: u64| if address == 0 { "X:0".into() } else { format!("{address:x}") };
        for (&(from, to), [count, mispredicts]) in &self.branches {
            writeln!(out, "B {} {} {count} {mispredicts}", location(from), location(to))?;
        }
        for ((start, end), &[count, entered]) in &self.ranges {
            for (kind, count) in [('F', count - entered), ('f', entered)].into_iter().filter(|(_, count)| *count > 0) {
                writeln!(out, "{kind} {start:x} {end:x} {count}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use hotspur_profile::examples::{branches, profile};

    use super::*;

    #[test]
    fn each_format_has_its_own_sections_and_addresses() {
        let paths = [("f@16 f@31 f@16", &[1, 1][..]), ("g@48 g@50 f@16", &[1]), ("f@16 f@31 [truncated]", &[1])];
        let (branches, profile) = (branches(&paths), profile(&[("g@50 f@20", 7)]));
        let (binary, counts) = optimisable(&branches, profile.events.first())[0];
        assert_eq!((binary.name(), counts), ("app", [4, 7]));
        let text = |format| {
            let mut text = Vec::new();
            OptimiserProfile::new(format, binary, &branches, profile.events.first()).unwrap().write(&mut text).unwrap();
            String::from_utf8(text).unwrap()
        };
        assert_eq!(text(Optimiser::AutoFdo), "2\n10-1f:3\n30-32:1\n1\n14:7\n2\n1f->10:2\n32->10:1\n");
        assert_eq!(text(Optimiser::Llvm), "2\n1010-101f:3\n1030-1032:1\n2\n101f->1010:2\n1032->1010:1\n");
        let bolt = "B 101f X:0 1 0\nB 101f 1010 2 0\nB 1032 1010 1 0\nF 1010 101f 2\nf 1010 101f 1\nF 1030 1032 1\n";
        assert_eq!(text(Optimiser::Bolt), bolt);
    }
}
