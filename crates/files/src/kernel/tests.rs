use tempfile::TempDir;

use super::*;

const CORE: &str = "\
0000000000001000 A fixed_percpu_data
ffffffff91000000 T _stext
ffffffff91000000 T startup_64
ffffffff910000f0 t __pfx_schedule
ffffffff91000100 T schedule
ffffffff91000200 T __softirqentry_text_start
ffffffff91000200 T __do_softirq
ffffffff91000300 T __softirqentry_text_end
ffffffff91000300 t vfs_read.cold
ffffffff91000400 T _etext
ffffffff92000000 t freed_init
ffffffffc0001000 t xfs_read\t[xfs]
ffffffffc0003000 t xfs_write\t[xfs]
ffffffffc0009000 d xfs_data\t[xfs]
ffffffffc0010000 t bpf_prog_1_early\t[bpf]
ffffffffc0020000 t bpf_prog_2_early\t[bpf]
";

fn kernel(kallsyms: &str) -> (KernelSymbols, TempDir) {
    let root = TempDir::new().unwrap();
    fs::create_dir(root.path().join("proc")).unwrap();
    fs::write(root.path().join("proc/kallsyms"), kallsyms).unwrap();
    (KernelSymbols::under(root.path().into()), root)
}

fn describe(kernel: &mut KernelSymbols, address: u64) -> String {
    let (binary, offset, lines) = kernel.resolve(address);
    format!("{}+{offset:#x} {}", binary.path, lines[0].function.name)
}

const NO_NAME: &str = "[kernel]+0x0 [kernel]";

#[test]
fn offsets_are_relative_and_no_name_is_stretched() {
    let (mut kernel, _root) = kernel(CORE);
    for (address, expected) in [
        (0xffff_ffff_9100_0004, "[kernel]+0x4 startup_64"),
        (0xffff_ffff_9100_0110, "[kernel]+0x110 schedule"),
        (0xffff_ffff_9100_0200, "[kernel]+0x200 __do_softirq"),
        (0xffff_ffff_9100_03ff, "[kernel]+0x3ff vfs_read"),
        (0xffff_ffff_9100_0400, NO_NAME),
        (0xffff_ffff_9200_0000, NO_NAME),
        (0xffff_ffff_c000_2500, "[xfs]+0x1500 xfs_read"),
        (0xffff_ffff_c000_3010, "[xfs]+0x2010 xfs_write"),
        (0xffff_ffff_c000_4000, NO_NAME),
        (0xffff_ffff_c001_1000, NO_NAME),
        (0xffff_ffff_c002_0008, "[bpf]+0x8 bpf_prog_2_early"),
    ] {
        assert_eq!(describe(&mut kernel, address), expected);
    }
    assert_eq!(kernel.softirq_text(), Some(0xffff_ffff_9100_0200..0xffff_ffff_9100_0300));
}

/// Answers as the kernel of [`CORE`] would.
fn own_name(address: u64) -> Option<String> {
    Some(match address {
        0xffff_ffff_9100_0110 => "schedule".into(),
        0xffff_ffff_9100_0310 => "bpf_prog_load".into(),
        0xffff_ffff_c000_2500 => "xfs_read [xfs]".into(),
        0xffff_ffff_c002_0008 => "bpf_prog_2_early".into(),
        _ => format!("{address:#x}"),
    })
}

#[test]
fn a_kernel_that_names_its_own_code_needs_the_table_only_for_the_rest() {
    let (mut kernel, _root) = kernel(CORE);
    kernel.name_own_code_with(own_name);
    kernel.read_now();
    assert_eq!(describe(&mut kernel, 0xffff_ffff_9100_0110), "[kernel]+0x110 schedule");
    assert!(kernel.table.is_none());
    for (address, expected) in [
        (0xffff_ffff_9100_0310, "[kernel]+0x310 bpf_prog_load"),
        (0xffff_ffff_c000_2500, "[xfs]+0x1500 xfs_read"),
        (0xffff_ffff_c002_0008, "[bpf]+0x8 bpf_prog_2_early"),
        (0xffff_ffff_c000_4000, NO_NAME),
    ] {
        assert_eq!(describe(&mut kernel, address), expected);
    }
    assert!(kernel.table().find(0xffff_ffff_9100_0110).is_none());
}

#[test]
fn hidden_addresses_give_one_placeholder() {
    let hidden: String = CORE.lines().map(|line| format!("{:016x}{}\n", 0, &line[16..])).collect();
    let (mut kernel, _root) = kernel(&hidden);
    kernel.name_own_code_with(own_name);
    assert_eq!(describe(&mut kernel, 0xffff_ffff_9100_0110), NO_NAME);
    assert_eq!((kernel.softirq_text(), kernel.due), (None, None));
}

#[test]
fn a_later_module_is_named_once_the_wait_is_over() {
    let (mut kernel, root) = kernel(CORE);
    kernel.wait = Duration::from_secs(3600);
    let before = (describe(&mut kernel, 0xffff_ffff_c000_5004), kernel.generation());
    fs::write(root.path().join("proc/kallsyms"), format!("{CORE}ffffffffc0005000 t late\t[tun]\n")).unwrap();
    assert_eq!((describe(&mut kernel, 0xffff_ffff_c000_5004), kernel.generation()), before);
    *kernel.due.as_mut().unwrap() = Instant::now();
    assert_ne!(kernel.generation(), before.1);
    assert_eq!(describe(&mut kernel, 0xffff_ffff_c000_5004), "[tun]+0x4 late");
}

#[test]
fn announced_programs_come_and_go() {
    let (mut kernel, _root) = kernel(CORE);
    let address = 0xffff_ffff_c001_0100;
    assert_eq!(describe(&mut kernel, address + 4), "[bpf]+0x104 bpf_prog_1_early");
    let before = kernel.generation();
    kernel.register(address, 16, "bpf_prog_3_late");
    assert_ne!(kernel.generation(), before);
    assert_eq!(describe(&mut kernel, address + 4), "[bpf]+0x4 bpf_prog_3_late");
    kernel.unregister(address);
    kernel.unregister(0xffff_ffff_c001_0000);
    assert_eq!(describe(&mut kernel, address + 4), NO_NAME);
}

#[test]
fn newer_kernels_run_softirqs_outside_the_section_for_them() {
    let lines = "1000 T _stext\n1100 t handle_softirqs.isra.0\n1300 T irq_exit\n1400 t handle_softirqs.cold
        1800 T __softirqentry_text_start\n1800 T __do_softirq\n1810 T __softirqentry_text_end\n2000 T _etext\n";
    assert_eq!(landmarks::softirq_text(lines.as_bytes()), Some(0x1100..0x1300));
}

#[test]
fn on_arm64_a_header_comes_before_the_code() {
    let lines = "ffff800080000000 T _text\nffff800080010000 T _stext\nffff800080010000 t gic_handle_irq
ffff800080020000 T _etext\n";
    let (mut arm64, _root) = kernel(lines);
    assert_eq!((arm64.header_bytes(), kernel(CORE).0.header_bytes()), (0x10000, 0));
    assert_eq!(describe(&mut arm64, 0xffff_8000_8001_0008), "[kernel]+0x8 gic_handle_irq");
}
