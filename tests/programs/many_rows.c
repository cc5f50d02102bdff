// Visits 32 functions in turn, for ever. Together they have 256,000 unwind rows, and no two have the same frame.
#include "burn.h"

FRAME void leaf(void) {
    for (int spin = 0; spin < 2000; spin++) __asm__ volatile("");
}

#define STOP(number)                                                                                       \
    FRAME __attribute__((aligned(1 << 16))) void stop_##number(void) {                                     \
        char padding[16 * number];                                                                         \
        __asm__ volatile(".rept 4000; push %%rax; .cfi_adjust_cfa_offset 8; pop %%rax; .cfi_adjust_cfa_offset -8; .endr" \
                         : : "r"(padding) : "memory");                                                     \
        leaf();                                                                                            \
    }
#define VISIT(number)                                                       \
    for (double until = thread_seconds() + 0.04; thread_seconds() < until;) \
        for (int turn = 0; turn < 100; turn++) stop_##number();
#define EIGHT(each, tens) each(tens##0) each(tens##1) each(tens##2) each(tens##3) each(tens##4) each(tens##5) each(tens##6) each(tens##7)
#define ALL(each) EIGHT(each, 1) EIGHT(each, 2) EIGHT(each, 3) EIGHT(each, 4)

ALL(STOP)

FRAME void tour(void) { ALL(VISIT) }

int main(void) {
    for (;;) tour();
}
