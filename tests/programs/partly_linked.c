// Spins for ever below 100 frames of `descend`. Only `unlinked` keeps no frame pointer, so their chain skips `main`.
#define LINKED __attribute__((noipa, optimize("no-optimize-sibling-calls", "no-omit-frame-pointer")))
#define UNLINKED __attribute__((noipa, optimize("no-optimize-sibling-calls", "omit-frame-pointer")))

LINKED void bottom(void) {
    for (;;) __asm__ volatile("");
}

LINKED void descend(int depth) {
    char padding[32];
    __asm__ volatile("" : : "r"(padding) : "memory");
    if (depth > 1) descend(depth - 1);
    else if (depth == 1) bottom();
}

UNLINKED void unlinked(void) { descend(100); }

LINKED int main(void) {
    unlinked();
    return 0;
}
