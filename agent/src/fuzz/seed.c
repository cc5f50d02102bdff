// One of each shape of code that unwind rules or names are made for.
void imported(void *);

static inline __attribute__((always_inline)) void inlined(void *pointer) { imported(pointer); }

int plain(void *pointer) {
    inlined(pointer);
    return 1;
}

int realigned(int len) __asm__("_ZN4seed9realignedEi");
int realigned(int len) {
    _Alignas(64) char aligned[64];
    char sized[len];
    inlined(aligned);
    inlined(sized);
    return 2;
}

__asm__(".text; .globl _start; _start: xor %ebp, %ebp; call plain@plt\n"
        "mov $56, %eax; syscall; test %rax, %rax; ret\n"
        "mov $15, %rax; syscall\n");
