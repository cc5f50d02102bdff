//! The roots of fibers. A fiber's first function returns to code that ends the fiber, though nothing has called it from there.

use hotspur_abi::arch::Rule;
use memchr::memmem;

use super::undescribed::ENDBR64;
use crate::Image;
use crate::unwind::Canvas;

/// The code that a fiber's first function returns to, and the offset of the return address within it.
const ENDINGS: [(&[u8], u64); 3] = [
    // `makecontext`: `mov rsp, rbx; mov rdi, [rsp]; test rdi, rdi`
    (&[0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24, 0x48, 0x85, 0xff], 0),
    // Boost.Context: `push rbp; jmp rbx; xor rdi, rdi; call _exit`, also with a landing pad.
    (&[0x55, 0xff, 0xe3, 0x48, 0x31, 0xff, 0xe8], 3),
    (&[0x55, 0xff, 0xe3, 0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0x31, 0xff, 0xe8], 3),
];
/// Longer than any of those, even with an `endbr64` before it.
const REACH: u64 = 32;

pub fn paint(image: &Image, canvas: &mut Canvas) {
    let (start, code) = canvas.code_with_margin(image, REACH);
    for (ending, place) in ENDINGS {
        for found in memmem::find_iter(code, ending) {
            let found = code[..found].strip_suffix(ENDBR64).filter(|_| place == 0).map_or(found, <[u8]>::len);
            let return_address = start + found as u64 + place;
            canvas.paint(return_address.saturating_sub(1)..return_address, Rule::PlantedRoot.pack());
        }
    }
}
