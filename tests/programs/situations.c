// situations SECONDS NAME...: spends that long in each of the places where unwinders go wrong.
// Each runs in a process of its own, announced as "NAME PID".
#define _GNU_SOURCE
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static double seconds;

#define REPEAT(times)                                                         \
    for (double until = thread_seconds() + seconds; thread_seconds() < until;) \
        for (int turn = 0; turn < (times); turn++)
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

FRAME void inner(void) { BURN(seconds); }
FRAME void middle(void) { inner(); }
FRAME void chain(void) { middle(); }

FRAME int compare(const void *left, const void *right) {
    for (int spin = 0; spin < 50; spin++) __asm__ volatile("");
    return *(const int *)left - *(const int *)right;
}

FRAME void callback(void) {
    static int numbers[2000];
    REPEAT(1) {
        for (int index = 0; index < 2000; index++) numbers[index] = index * 7919 % 2003;
        qsort(numbers, 2000, sizeof *numbers, compare);
    }
}

static volatile sig_atomic_t handled;

FRAME void handler(int number) {
    inner();
    handled = number;
}

// The signal arrives in the middle of a function, not at a call.
FRAME void interrupted(void) {
    while (!handled) {}
}

FRAME void in_handler(void) {
    signal(SIGALRM, handler);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 5000}, NULL);
    interrupted();
}

static void *volatile *slot;

FRAME void leave_stub(int number __attribute__((unused))) { *slot = getpid; }

// Returns the stub of pthread_testcancel, and sets `slot` to where that finds its target.
INLINE void *find_stub(void) {
#ifdef __aarch64__
    // Only a branch can name a stub, so this one is decoded and never run.
    int *branch;
    __asm__("adr %0, 1f; b 2f; 1: b pthread_testcancel; 2:" : "=r"(branch));
    int *stub = branch + (*branch << 6 >> 6);
    // It starts with adrp and ldr.
    long pages = (stub[0] << 8 >> 13) * 4 + (stub[0] >> 29 & 3);
    slot = (void *)(((long)stub & -4096) + pages * 4096 + (stub[1] >> 10 & 0xfff) * 8);
#else
    char *stub;
    __asm__("lea pthread_testcancel@PLT(%%rip), %0" : "=r"(stub));
    char *jump = memmem(stub, 16, "\xff\x25", 2);
    slot = (void *)(jump + 6 + *(int *)(jump + 2));
#endif
    return stub;
}

// Some CPUs hardly ever take an interrupt in a stub, so this one jumps to itself until the time is up.
FRAME void plt(void) {
    void *stub = find_stub();
    mprotect((void *)((long)slot & -(long)getpagesize()), getpagesize(), PROT_READ | PROT_WRITE);
    *slot = stub;
    signal(SIGPROF, leave_stub);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {seconds, (long)(seconds * 1e6) % 1000000}}, NULL);
    pthread_testcancel();
}

FRAME void vdso(void) {
    struct timespec now;
    REPEAT(10000) KEEP(clock_gettime(CLOCK_MONOTONIC_COARSE, &now));
}

FRAME void system_call(void) {
    static char buffer[1 << 16];
    int zeroes = open("/dev/zero", O_RDONLY);
    REPEAT(100) KEEP(read(zeroes, buffer, sizeof buffer));
}

#ifdef __aarch64__
#define CALLEE_SAVED "x19", "x20", "x21", "x22", "x23", "x24", "x29", "x30"
#else
#define CALLEE_SAVED "rbx", "rbp", "r12", "r13", "r14", "r15"
#endif

// Nothing but pushes and pops.
FRAME void all_prologue(void) { __asm__ volatile("" : : : CALLEE_SAVED); }
FRAME void prologue(void) { REPEAT(100000) all_prologue(); }

// The frame's size is unknown, so the rule is based on the frame pointer, which a callee then uses for its own ends.
FRAME void variable_frame(void) {
    KEEP(alloca(100 + getpid() % 2));
    prologue();
}

// With both alignment and a variable size, the rule is a DWARF expression.
FRAME void realigned(void) {
    _Alignas(128) char aligned[128];
    KEEP(aligned);
    KEEP(alloca(100 + getpid() % 2));
    inner();
}

FRAME __attribute__((noreturn)) void never_returns(void) {
    inner();
    _exit(0);
}

// The call is the last instruction, so its return address lies past the function's end.
FRAME void last_call(void) { never_returns(); }

FRAME void *thread_main(void *nothing) {
    inner();
    return nothing;
}

FRAME void thread(void) {
    pthread_t started;
    pthread_create(&started, NULL, thread_main, NULL);
    pthread_join(started, NULL);
}

FRAME void *do_nothing(void *nothing) { return nothing; }

FRAME void cloning(void) {
    pthread_t started;
    REPEAT(50) {
        pthread_create(&started, NULL, do_nothing, NULL);
        pthread_join(started, NULL);
    }
}

FRAME void ignore(int signal) { (void)signal; }

FRAME void signalling(void) {
    signal(SIGUSR1, ignore);
    REPEAT(1000) raise(SIGUSR1);
}

#define SITUATION(function) {#function, function}

static const struct {
    const char *name;
    void (*run)(void);
} situations[] = {
    SITUATION(chain),       SITUATION(callback), SITUATION(in_handler),     SITUATION(plt),
    SITUATION(vdso),        SITUATION(prologue), SITUATION(variable_frame), SITUATION(realigned),
    SITUATION(system_call), SITUATION(thread),   SITUATION(last_call),      SITUATION(cloning),
    SITUATION(signalling),
};

int main(int argc, char **argv) {
    seconds = atof(argv[1]);
    for (int argument = 2; argument < argc; argument++) {
        size_t index = 0;
        while (strcmp(situations[index].name, argv[argument]) != 0)
            if (++index == sizeof situations / sizeof *situations) return 2;
        if (fork() == 0) {
            dprintf(STDOUT_FILENO, "%s %d\n", argv[argument], getpid());
            situations[index].run();
            _exit(0);
        }
        int status;
        if (wait(&status) < 0 || status != 0) return 1;
    }
    return 0;
}
