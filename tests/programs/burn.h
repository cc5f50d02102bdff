// Burns measured CPU time, so that a workload does the same on a busy machine as on an idle one.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// A function that keeps its name and its own frame at any optimisation level.
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#define INLINE static inline __attribute__((always_inline))

INLINE double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

INLINE double thread_seconds(void) { return seconds_on(CLOCK_THREAD_CPUTIME_ID); }

// A macro, so that the function that uses it is the leaf. Reading the clock is a system call, hence done rarely.
#define BURN(seconds)                                                      \
    for (double until = thread_seconds() + (seconds); thread_seconds() < until;) \
        for (unsigned spin = 0; spin < 500000; spin++) __asm__ volatile("")

// Prints a line for the test, which answers with one when the program is to go on.
INLINE void pause_at(const char *line) {
    puts(line);
    fflush(stdout);
    for (int typed = 0; typed != '\n' && typed != EOF;) typed = getchar();
}
