// jit SECONDS [LABEL...]: burns in code that it wrote into anonymous memory, once for each label, always at one address.
// It puts each label in its perf map first, and takes it as its thread's name. With no label it writes no map.
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "burn.h"

// push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret
static const unsigned char COUNT_DOWN[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};

FRAME void enter(void (*code)(long), double seconds) {
    for (double until = thread_seconds() + seconds; thread_seconds() < until;) code(1000000);
}

int main(int argc, char **argv) {
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, COUNT_DOWN, sizeof COUNT_DOWN);
    if (argc == 2) enter(code, atof(argv[1]));
    for (char **label = argv + 2; label < argv + argc; label++) {
        char path[64];
        sprintf(path, "/tmp/perf-%d.map", getpid());
        FILE *map = fopen(path, "a");
        fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof COUNT_DOWN, *label);
        fclose(map);
        prctl(PR_SET_NAME, *label);
        enter(code, atof(argv[1]));
    }
    return 0;
}
