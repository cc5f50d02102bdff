// baton DEPTH CPUS: two threads hand a baton to and fro, DEPTH frames deep, on one CPU or on one each, for 3 s.
// It prints how often they blocked, and for how many seconds they were off a CPU by their own clocks.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "burn.h"
#include "pin.h"

struct runner {
    sem_t baton;
    struct runner *other;
    int cpu;
    long blocked;
    double seconds_off;
};

static int depth;
static atomic_bool is_over;

FRAME void take_turns(struct runner *self) {
    double start = seconds_on(CLOCK_MONOTONIC), used = thread_seconds();
    while (!is_over) {
        sem_wait(&self->baton);
        if (seconds_on(CLOCK_MONOTONIC) - start > 3) is_over = 1;
        sem_post(&self->other->baton);
    }
    self->seconds_off = seconds_on(CLOCK_MONOTONIC) - start - (thread_seconds() - used);
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    self->blocked = usage.ru_nvcsw;
}

FRAME void descend(struct runner *self, int frames) {
    if (frames > 0) descend(self, frames - 1);
    else take_turns(self);
}

static void *run(void *argument) {
    struct runner *self = argument;
    pin_to(self->cpu);
    // Under this policy a woken thread does not preempt its waker, so each leaves the CPU by blocking.
    if (sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0})) abort();
    descend(self, depth);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    depth = atoi(argv[1]);
    struct runner first = {.cpu = sched_getcpu()}, second = {.other = &first, .cpu = first.cpu};
    first.other = &second;
    if (atoi(argv[2]) > 1) second.cpu = allowed_cpu_after(first.cpu);
    sem_init(&first.baton, 0, 1);
    sem_init(&second.baton, 0, 0);
    pthread_t thread;
    pthread_create(&thread, NULL, run, &second);
    run(&first);
    pthread_join(thread, NULL);
    printf("take_turns %ld %f\n", first.blocked + second.blocked, first.seconds_off + second.seconds_off);
    return 0;
}
