//! Rules for the well-known pieces of x86-64 code that have no unwind information and do not return as a function does.

use hotspur_abi::arch::Rule;
use memchr::memmem;

use super::v8_builtins;
use crate::arch::plt::PLT_SECTIONS;
use crate::arch::v8;
use crate::unwind::Canvas;
use crate::{Image, Symbols};

pub const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const TEST_RAX: &[u8] = &[0x48, 0x85, 0xc0];
const RET: u8 = 0xc3;
const PUSH_IMMEDIATE: u8 = 0x68;

pub fn paint(image: &Image, symbols: &Symbols, canvas: &mut Canvas) {
    plt_stubs(image, canvas);
    entry_point(image, canvas);
    system_calls(image, canvas);
    v8::paint(image, symbols, canvas, v8_builtins::paint);
}

/// lld and mold describe none of their stubs.
fn plt_stubs(image: &Image, canvas: &mut Canvas) {
    for section in PLT_SECTIONS.into_iter().filter_map(|name| image.section(name)) {
        let skipped = (canvas.addresses.start.saturating_sub(section.link_address) / 16) as usize;
        for (index, code) in section.data.chunks(16).enumerate().skip(skipped) {
            let Some(start) = section.link_address.checked_add(16 * index as u64) else { break };
            if start >= canvas.addresses.end {
                break;
            }
            let stub = start..start.saturating_add(code.len() as u64);
            match code {
                // The shared head, `push [got]; jmp [got]`, is entered with one word pushed.
                [0xff, 0x35, ..] => {
                    canvas.fill_in(start..start + 6, Rule::plain_frame(16).pack());
                    canvas.fill_in(stub, Rule::plain_frame(24).pack());
                }
                [0xff, 0x25, _, _, _, _, PUSH_IMMEDIATE, ..] => {
                    canvas.fill_in(stub, Rule::PltStub { pushed_from: 11 }.pack())
                }
                [0xf3, 0x0f, 0x1e, 0xfa, PUSH_IMMEDIATE, ..] => {
                    canvas.fill_in(stub, Rule::PltStub { pushed_from: 9 }.pack())
                }
                // A bare jump, perhaps after mold's `mov r11d, index`.
                _ if matches!(without_endbr(code), [0xff, 0x25, ..] | [0xf2, 0xff, 0x25, ..] | [0x41, 0xbb, ..]) => {
                    canvas.fill_in(stub, Rule::plain_frame(8).pack());
                }
                _ => {}
            }
        }
    }
}

/// The dynamic loader's and musl's `_start` are not marked as roots.
fn entry_point(image: &Image, canvas: &mut Canvas) {
    let entry = image.headers().entry_point;
    let len = match without_endbr(image.bytes_at(entry).unwrap_or_default()) {
        // `xor ebp, ebp`, a few moves, and a call that does not return.
        code @ ([0x31, 0xed, ..] | [0x48, 0x31, 0xed, ..]) => {
            code.iter().take(48).position(|byte| *byte == 0xe8).map(|call| call + 5)
        }
        // `mov rdi, rsp; call _dl_start`, then the constructors' call, and `jmp r12` to the program.
        code @ [0x48, 0x89, 0xe7, 0xe8, ..] => {
            code.windows(3).take(160).position(|bytes| bytes == [0x41, 0xff, 0xe4]).map(|jump| jump + 3)
        }
        _ => None,
    };
    let landing_pad =
        if image.bytes_at(entry).is_some_and(|code| code.starts_with(ENDBR64)) { ENDBR64.len() } else { 0 };
    if let Some(len) = len {
        canvas.fill_in(entry..entry.saturating_add((landing_pad + len) as u64), Rule::Root.pack());
    }
}

/// Rules around `clone` and `rt_sigreturn`. During a system call the instruction pointer is just past it, and for these
/// two, C libraries have no unwind information there.
fn system_calls(image: &Image, canvas: &mut Canvas) {
    const SYSCALL: [u8; 2] = [0x0f, 0x05];
    /// `mov eax, number`, at most this far before the canvas, with the few instructions after the call.
    const REACH: u64 = 32;
    let (start, code) = canvas.code_with_margin(image, REACH);
    for index in memmem::find_iter(code, &SYSCALL) {
        let (call, after) = (start + index as u64, &code[index + SYSCALL.len()..]);
        match code[..index] {
            // clone and clone3, up to the parent's `ret`.
            [.., 0xb8, 0x38, 0, 0, 0] | [.., 0xb8, 0xb3, 0x01, 0, 0]
                if after.starts_with(TEST_RAX) || after.starts_with(&TEST_RAX[1..]) =>
            {
                let len = after.iter().take(16).position(|byte| *byte == RET).unwrap_or(0);
                canvas.fill_in(call..call.saturating_add(3 + len as u64), Rule::AfterClone.pack());
            }
            // `mov rax, 15`: rt_sigreturn. musl describes none of it, and a return address is looked up one byte early.
            [.., 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0] => {
                canvas.fill_in(call.saturating_sub(8)..call.saturating_add(3), Rule::SignalReturn.pack())
            }
            _ => {}
        }
    }
}

pub fn without_endbr(code: &[u8]) -> &[u8] {
    code.strip_prefix(ENDBR64).unwrap_or(code)
}
