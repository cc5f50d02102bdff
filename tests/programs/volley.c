// volley SECONDS: two threads, on a CPU each, wake each other for turns of some tens of microseconds.
// It prints how many seconds they spent in `play`.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "burn.h"
#include "pin.h"

// A longer turn was preempted, and counts for nothing.
#define LONGEST_TURN 500e-6

struct player {
    sem_t ball;
    struct player *other;
    int cpu;
    double turn, played;
};

static double end;
static atomic_bool is_over;

FRAME double play(double seconds) {
    double start = seconds_on(CLOCK_MONOTONIC), took;
    do took = seconds_on(CLOCK_MONOTONIC) - start;
    while (took < seconds);
    if (start > end) is_over = 1;
    return took < LONGEST_TURN ? took : 0;
}

static void *run(void *argument) {
    struct player *self = argument;
    pin_to(self->cpu);
    while (!is_over) {
        sem_wait(&self->ball);
        self->played += play(self->turn * (0.5 + drand48()));
        sem_post(&self->other->ball);
    }
    return NULL;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    end = seconds_on(CLOCK_MONOTONIC) + atof(argv[1]);
    struct player first = {.cpu = allowed_cpu_after(-1), .turn = 15e-6};
    struct player second = {.other = &first, .cpu = allowed_cpu_after(first.cpu), .turn = 60e-6};
    first.other = &second;
    sem_init(&first.ball, 0, 1);
    sem_init(&second.ball, 0, 0);
    pthread_t thread;
    pthread_create(&thread, NULL, run, &second);
    run(&first);
    pthread_join(thread, NULL);
    printf("%f\n", first.played + second.played);
    return 0;
}
