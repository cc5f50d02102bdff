// Holds 60,000 mappings of code. On a line of input it adds 4,000 more while it runs.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

// Neighbours map the same offset, so the kernel cannot merge them.
FRAME void add_mappings(int file, int count) {
    while (count-- > 0)
        if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) == MAP_FAILED) _exit(1);
}

FRAME void between_mappings(void) { BURN(0.005); }

int main(void) {
    int file = open("/proc/self/exe", O_RDONLY);
    add_mappings(file, 60000);
    pause_at("ready");
    for (int round = 0; round < 400; round++) {
        add_mappings(file, 10);
        between_mappings();
    }
    pause_at("done");
    return 0;
}
