// Keeps threads to CPUs. It needs _GNU_SOURCE.
#pragma once

#include <sched.h>
#include <stdlib.h>

static inline int allowed_cpu_after(int cpu) {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    do cpu = (cpu + 1) % CPU_SETSIZE;
    while (!CPU_ISSET(cpu, &allowed));
    return cpu;
}

static inline void pin_to(int cpu) {
    cpu_set_t own = {0};
    CPU_SET(cpu, &own);
    if (sched_setaffinity(0, sizeof own, &own)) abort();
}
