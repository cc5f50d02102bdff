// tenant KEPT DELETED: loads two twins as libraries and deletes the second. Then it takes turns, for ever, in its own
// code, in each library and in the kernel. The thread's name says which, even to a profiler that can read no file.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "burn.h"

#define TURN 0.01

FRAME void own_inner(void) { BURN(TURN); }

FRAME void read_zeros(int device) {
    static char zeros[1 << 20];
    for (double until = thread_seconds() + TURN; thread_seconds() < until;)
        if (read(device, zeros, sizeof zeros) < 0) abort();
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    void (*kept)(double) = dlsym(dlopen(argv[1], RTLD_NOW), "burn");
    void (*deleted)(double) = dlsym(dlopen(argv[2], RTLD_NOW), "burn");
    int device = open("/dev/zero", O_RDONLY);
    if (!kept || !deleted || unlink(argv[2]) != 0) return 1;
    dprintf(STDOUT_FILENO, "running as %d\n", getuid());
    for (;;) {
        prctl(PR_SET_NAME, "own");
        own_inner();
        kept(TURN);
        deleted(TURN);
        prctl(PR_SET_NAME, "kernel");
        read_zeros(device);
    }
}
