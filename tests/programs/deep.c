// deep DEPTH: spins for ever below that many frames of `descend`, of 48 bytes each.
#include "burn.h"

FRAME void bottom(void) {
    for (;;) __asm__ volatile("");
}

FRAME void descend(int depth) {
    char padding[32];
    __asm__ volatile("" : : "r"(padding) : "memory");
    if (depth > 1) descend(depth - 1);
    else if (depth == 1) bottom();
}

int main(int argc, char **argv) {
    descend(argc > 1 ? atoi(argv[1]) : 0);
    return 0;
}
