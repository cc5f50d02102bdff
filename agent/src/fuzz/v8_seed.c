// A file with V8's tables of built-ins, and the functions that lead to them.
#include <stdint.h>

#define HIDDEN __attribute__((visibility("hidden")))

// Built-ins have no unwind information.
__asm__(".text\n.globl code\n.hidden code\ncode:\n"
#ifdef __aarch64__
        "brk #0\n.fill 15, 4, 0\n"
        "cbnz x0, 1f\nstp x30, xzr, [sp, #-16]!\nblr x1\nldp x30, xzr, [sp], #16\nret\n"
        "1: stp x29, x30, [sp, #-16]!\nmov x29, sp\nblr x1\nldp x29, x30, [sp], #16\nbr x17\n"
#else
        ".fill 64, 1, 0xcc\n"
        "jnz 1f\npop %rcx\npush %rax\npush %rcx\nret\n"
        "1: push %rbp\nmov %rsp, %rbp\ncall *%rbx\nleave\njmp *%rcx\n"
#endif
        ".fill 64, 1, 0\n");
extern const char code[] HIDDEN;

HIDDEN const uint32_t places[] = {0, 0, 0, 0, 0, 0, 0, 4, 0, 64, 64, 0};
HIDDEN const char *const names[][3] = {{"DeoptimizationEntry_Eager"}, {"Add"}, {0}};

const void *_ZN2v88internal23DefaultEmbeddedBlobCodeEv(void) { return code; }
const void *_ZN2v88internal23DefaultEmbeddedBlobDataEv(void) { return places; }
const char *_ZN2v88internal8Builtins4nameENS0_7BuiltinE(int builtin) { return names[builtin][0]; }
