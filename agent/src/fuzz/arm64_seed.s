// One of each shape of arm64 code that unwind rules or names are made for.
    .globl _start
_start:
    mov x30, #0
    b described
    .type described, %function
described:
    .cfi_startproc
    paciasp
    .cfi_negate_ra_state
    stp x29, x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
    bl imported
    bl undescribed
    .cfi_endproc
    .size described, . - described
undescribed:
    paciasp
    stp x29, x30, [sp, #-16]!
    mov x29, sp
    mov x12, #0x1010
    sub sp, sp, x12
    cbz x0, 1f
    br x0
    bl imported
1:  mov sp, x29
    ldp x29, x30, [sp], #16
    autiasp
    ret
    // clone, the return from a signal handler, and the end of a fiber
    mov x8, #220
    svc #0
    cbz x0, 2f
    ret
2:  blr x1
    mov x8, #139
    svc #0
    adr x1, 3f
    str x1, [x0, #152]
    ret
3:  mov x0, #0
