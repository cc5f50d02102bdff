//! How far samples can be trusted, and what kind of code a frame is.

use std::collections::BTreeMap;

use hotspur_profile::{BinaryId, EventProfile, Location};
use serde::Serialize;

/// Reasons come from files, which may hold any number.
const MAX_REASONS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FrameKind {
    Kernel,
    Native,
    Jit,
    /// An address without a name.
    Unknown,
    /// Stands for no code, as `[truncated]` does.
    Marker,
}

impl FrameKind {
    pub fn of(frame: &Location) -> Self {
        let name = frame.lines().first().map(|line| line.function.name.as_str());
        match (name, frame.binary()) {
            (None | Some("[unknown]" | BinaryId::KERNEL), _) => Self::Unknown,
            (Some(name), None) if name.starts_with('[') => Self::Marker,
            (_, Some(binary)) if binary.path == BinaryId::ANONYMOUS => Self::Jit,
            (_, Some(binary)) if binary.is_kernel() => Self::Kernel,
            _ => Self::Native,
        }
    }
}

/// Counts, so that those of several profiles add up. Frames count once for each sample.
#[derive(Default, Serialize)]
pub struct Trust {
    samples: f64,
    truncated: f64,
    frames: f64,
    unnamed_frames: f64,
    lost: BTreeMap<String, f64>,
}

impl Trust {
    pub fn add(&mut self, samples: &EventProfile) {
        self.truncated += samples.truncated_samples() as f64;
        for (key, totals) in &samples.stacks {
            let count = totals.samples as f64;
            self.samples += count;
            for kind in key.stack.iter().map(|frame| FrameKind::of(frame)).filter(|kind| *kind != FrameKind::Marker) {
                self.frames += count;
                self.unnamed_frames += if kind == FrameKind::Unknown { count } else { 0.0 };
            }
        }
        for (reason, count) in &samples.lost {
            let has_room = self.lost.len() < MAX_REASONS || self.lost.contains_key(reason);
            *self.lost.entry(if has_room { reason.clone() } else { "other".into() }).or_default() += *count as f64;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use hotspur_profile::Line;
    use hotspur_profile::examples::profile;
    use serde_json::json;

    use super::*;

    #[test]
    fn counts_add_up_and_markers_are_no_frames() {
        let mut samples = profile(&[("main f @8", 3), ("[truncated] f", 1)]).events.remove(0);
        samples.add_lost("ring_full", 2);
        let mut trust = Trust::default();
        (0..2).for_each(|_| trust.add(&samples));
        let expected = json!({"samples": 8.0, "truncated": 2.0, "frames": 20.0, "unnamed_frames": 6.0, "lost": {"ring_full": 4.0}});
        assert_eq!(json!(trust), expected);
    }

    #[test]
    fn a_frame_is_of_its_binarys_kind_if_it_has_a_name() {
        let kind = |path: &str, name: &str| {
            let binary = Arc::new(BinaryId { path: path.into(), build_id: String::new() });
            FrameKind::of(&Location::new(Some(binary), 0, vec![Line::named(name)]))
        };
        let kinds = [kind("[xfs]", "f"), kind("[vdso]", "f"), kind("[anonymous]", "f"), kind("[kernel]", "[kernel]")];
        assert_eq!(kinds, [FrameKind::Kernel, FrameKind::Native, FrameKind::Jit, FrameKind::Unknown]);
        assert_eq!(FrameKind::of(&Location::marker("main.run")), FrameKind::Native);
    }
}
