//! Compares the rules that we derive from instructions with those that the compiler wrote, over whole libraries. An
//! instruction may get no derived rule, but never a different one.

use std::fs::File;
use std::process::Command;
use std::sync::Arc;

use hotspur_abi::arch::{ArmFrame, Kept, PackedRule, Rule, Saved};
use hotspur_memory::MemoryBudget;

use super::{Canvas, Cfi, Deriver};
use crate::{DebugSource, Image, Symbols};

#[derive(Debug, Default)]
struct Comparison {
    described: usize,
    agreeing: usize,
    /// Rules that cannot be compared, as when one is based on the frame pointer and the other on the stack pointer.
    told_otherwise: usize,
    disagreements: Vec<String>,
    /// Where the compiler's rules are more than ours can express.
    unsupported: Vec<u64>,
}

fn disagree_on_arm(written: ArmFrame, derived: ArmFrame) -> Option<bool> {
    // Around a save and a load, a register and its slot both hold the value.
    let is_elsewhere = |one, other| matches!((one, other), (Kept::Below(one), Kept::Below(other)) if one != other);
    let is_in_body = |frame: ArmFrame| matches!(frame.return_address, Kept::Below(_));
    if is_elsewhere(written.return_address, derived.return_address)
        || is_elsewhere(written.frame_pointer, derived.frame_pointer)
    {
        return Some(true);
    }
    if written.base == derived.base {
        return Some(written.bytes != derived.bytes);
    }
    (is_in_body(written) && !is_in_body(derived) && derived.bytes == 0).then_some(true)
}

fn describe(rule: PackedRule) -> Option<String> {
    rule.as_arm().map(|frame| format!("{frame:?}")).or_else(|| rule.as_offset().map(|parts| format!("{parts:?}")))
}

fn disagree(written: PackedRule, derived: PackedRule) -> Option<bool> {
    if let Some((written, derived)) = written.as_arm().zip(derived.as_arm()) {
        return disagree_on_arm(written, derived);
    }
    let ((base, offset, bp), (own_base, own_offset, own_bp)) = written.as_offset().zip(derived.as_offset())?;
    // Compilers note a save late, and leave the note in place after the `pop`. So rbp counts as a disagreement only if
    // both rules give it a slot, and the slots differ.
    let is_elsewhere = matches!((bp, own_bp), (Saved::FromCfa(one), Saved::FromCfa(other)) if one != other);
    (base == own_base).then_some(offset != own_offset || is_elsewhere)
}

/// The derived rules get neither the unwind information, nor the bounds of functions that it gives.
fn compare(path: &str) -> Comparison {
    let image = Arc::new(Image::open(&File::open(path).unwrap(), &MemoryBudget::unlimited()).unwrap());
    let (architecture, symbols) = (image.architecture().unwrap(), Symbols::new(image.clone(), DebugSource::None));
    let text = image.section(".text").unwrap();
    let addresses = text.link_address..text.link_address + text.data.len() as u64;
    let (cfi, deriver, mut comparison) =
        (Cfi::eh_frame(&image).unwrap(), Deriver::new(architecture, &image), Comparison::default());
    let mut instructions = architecture.disassemble(&image, addresses.start).peekable();
    for start in addresses.clone().step_by(1 << 16) {
        let part = start..addresses.end.min(start + (1 << 16));
        let painted = |paint: &dyn Fn(&mut Canvas)| {
            let mut canvas = Canvas::blank(part.clone());
            paint(&mut canvas);
            Vec::from_iter(canvas.into_runs())
        };
        // Written rules that the instructions contradict are left out of the comparison. The C library has such
        // assembly.
        let written = painted(&|canvas| {
            for doubt in cfi.paint(architecture, canvas) {
                if doubt.is_bare && architecture.moves_stack(&image, doubt.function) {
                    canvas.paint(doubt.code, Rule::Missing.pack());
                }
            }
        });
        let derived = painted(&|canvas| deriver.fill_gaps(&image, &symbols, &[], canvas));
        while let Some(instruction) = instructions.next_if(|it| it.link_address < part.end) {
            let [written, derived] = [&written, &derived]
                .map(|runs| runs[runs.partition_point(|run| run.start <= instruction.link_address) - 1].rule);
            let is_padding = instruction.text.contains("nop") || instruction.text == "int3";
            let is_wrong =
                instruction.text.ends_with("ret") && written.as_offset().is_some_and(|(_, bytes, _)| bytes != 8);
            comparison.unsupported.extend((written == Rule::Unsupported.pack()).then_some(instruction.link_address));
            if (written.as_offset().is_none() && written.as_arm().is_none()) || is_padding || is_wrong {
                continue;
            }
            comparison.described += 1;
            match disagree(written, derived) {
                Some(false) => comparison.agreeing += 1,
                None => comparison.told_otherwise += usize::from(derived.is_derived()),
                Some(true) => comparison.disagreements.push(format!(
                    "{:x} {}: {:?}, but derived {:?}",
                    instruction.link_address,
                    instruction.text,
                    describe(written),
                    describe(derived)
                )),
            }
        }
    }
    comparison
}

fn library(compiler: &str, name: &str) -> String {
    let found = Command::new(compiler).arg(format!("-print-file-name={name}")).output().unwrap();
    String::from_utf8(found.stdout).unwrap().trim_end().into()
}

/// Requires that so many percent of each file's instructions get the rule that the compiler wrote.
fn assert_agreement(paths: &[String], percent: usize) {
    let is_good = |path: &String| {
        let Comparison { described, agreeing, told_otherwise, disagreements, unsupported } = compare(path);
        let wrong = disagreements.len();
        eprintln!(
            "{path}: of {described} instructions, {agreeing} agree, {told_otherwise} use another base, {wrong} disagree"
        );
        disagreements.iter().take(2000).for_each(|line| eprintln!("  {line}"));
        let runs = Vec::from_iter(unsupported.chunk_by(|one, next| next - one < 16).map(|run| run[0]).take(20));
        eprintln!("  {} more have rules that are not supported, from {runs:x?}", unsupported.len());
        disagreements.is_empty() && agreeing > described * percent / 100
    };
    assert_eq!(paths.iter().filter(|path| !is_good(path)).count(), 0);
}

const LIBRARIES: [&str; 3] = ["libc.so.6", "libm.so.6", "libstdc++.so.6"];

#[test]
fn derived_rules_never_disagree_with_the_compilers() {
    let paths = match std::env::var("HOTSPUR_COMPARE_RULES") {
        Ok(paths) => Vec::from_iter(paths.split_whitespace().map(String::from)),
        Err(_) => LIBRARIES.map(|name| library("gcc", name)).into(),
    };
    assert_agreement(&paths, 75);
}

#[test]
fn nor_do_they_on_arm64() {
    assert_agreement(&LIBRARIES.map(|name| library("aarch64-linux-gnu-g++", name)), 90);
}
