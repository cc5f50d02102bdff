// hard_arm64_stacks SECONDS: spends about that much CPU time in each of some places that have no usable unwind information.
#include <ucontext.h>

#include "burn.h"

#define FUNCTION(name, body) ".type " #name ", %function\n" #name ":\n" body ".size " #name ", . - " #name "\n"
#define SPIN "mov x9, #30000\n 1: subs x9, x9, #1\n b.ne 1b\n"

void frameless(void), pushing(void), realigning(void), tail_calling(void), misdescribed(void), calling(void);

__asm__(".text\n"
        FUNCTION(frameless, SPIN "ret\n")
        FUNCTION(pushing, "stp d8, d9, [sp, #-48]!\n str x30, [sp, #32]\n mov x30, #7\n" SPIN
                          "ldr x30, [sp, #32]\n ldp d8, d9, [sp], #48\n ret\n")
        FUNCTION(realigning, "stp x29, x30, [sp, #-16]!\n mov x29, sp\n sub x9, sp, #200\n and sp, x9, #-64\n" SPIN
                             "mov sp, x29\n ldp x29, x30, [sp], #16\n ret\n")
        FUNCTION(tail_calling, "sub sp, sp, #32\n" SPIN "add sp, sp, #32\n b frameless\n")
        FUNCTION(misdescribed, ".cfi_startproc\n sub sp, sp, #64\n" SPIN "add sp, sp, #64\n ret\n .cfi_endproc\n")
        FUNCTION(calling, "str x30, [sp, #-32]!\n bl called\n ldr x30, [sp], #32\n ret\n"));

FRAME void called(void) { __asm__ volatile(SPIN ::: "x9", "cc"); }

// Its unwind information has an augmentation that the parser refuses.
__attribute__((target("branch-protection=pac-ret+b-key"))) FRAME void with_other_key(void) {
    called();
    __asm__ volatile(SPIN ::: "x9", "cc");
}

static double seconds;

FRAME void outer(void) {
    for (double end = thread_seconds() + 8 * seconds; thread_seconds() < end;) {
        frameless(), pushing(), realigning(), tail_calling(), misdescribed(), calling(), with_other_key();
    }
}

FRAME void in_vdso(void) {
    for (double end = thread_seconds() + seconds; thread_seconds() < end;) {
        for (int turn = 0; turn < 1000; turn++) seconds_on(CLOCK_MONOTONIC);
    }
}

FRAME void in_fiber(void) { BURN(seconds); }

int main(int argc, char **argv) {
    static char stack[1 << 16];
    static ucontext_t fiber, back;
    seconds = argc > 1 ? atof(argv[1]) : 1;
    outer();
    in_vdso();
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &back;
    makecontext(&fiber, in_fiber, 0);
    return swapcontext(&back, &fiber);
}
