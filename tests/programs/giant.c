// Calls 500,000 functions in a scattered order, for ever. Each has six unwind rows and a long name.
#include "burn.h"

__asm__(".text\n"
        ".macro function\n"
        ".type one_of_half_a_million_functions_with_a_name_as_long_as_templates_make_\\@, @function\n"
        "one_of_half_a_million_functions_with_a_name_as_long_as_templates_make_\\@:\n"
        ".cfi_startproc\n"
        "push %rax; .cfi_adjust_cfa_offset 8\n"
        "push %rax; .cfi_adjust_cfa_offset 8\n"
        "push %rax; .cfi_adjust_cfa_offset 8\n"
        "call step\n"
        "pop %rax; .cfi_adjust_cfa_offset -8\n"
        "pop %rax; .cfi_adjust_cfa_offset -8\n"
        "pop %rax; .cfi_adjust_cfa_offset -8\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size one_of_half_a_million_functions_with_a_name_as_long_as_templates_make_\\@, 12\n"
        ".endm\n"
        "first_function:\n"
        ".rept 500000; function; .endr\n");

enum { FUNCTIONS = 500000, FUNCTION_BYTES = 12, DEPTH = 12 };

extern char first_function[];

FRAME void step(int depth) {
    if (depth < DEPTH) ((void (*)(int))(first_function + random() % FUNCTIONS * FUNCTION_BYTES))(depth + 1);
    else for (int spin = 0; spin < 100000; spin++) __asm__ volatile("");
}

int main(void) {
    for (;;) step(0);
}
