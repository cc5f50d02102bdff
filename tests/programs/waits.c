// Waits in known places, and prints for each how often and how long it really waited.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "burn.h"
#include "pin.h"

struct tally {
    long count;
    double seconds;
};

INLINE void sleep_and_count(long nanos, struct tally *tally) {
    double start = seconds_on(CLOCK_MONOTONIC);
    nanosleep(&(struct timespec){0, nanos}, NULL);
    tally->seconds += seconds_on(CLOCK_MONOTONIC) - start;
    tally->count++;
}

FRAME void wait_briefly(struct tally *tally) { sleep_and_count(1000000, tally); }
FRAME void wait_long(struct tally *tally) { sleep_and_count(30000000, tally); }
FRAME void wait_barely(struct tally *tally) { sleep_and_count(1000, tally); }
FRAME void wait_forever(void) { pause(); }

static void print(const char *name, struct tally tally) { printf("%s %ld %f\n", name, tally.count, tally.seconds); }

FRAME void *compete(void *unused) {
    BURN(0.3);
    return unused;
}

FRAME void touch_pages(long pages) {
    char *memory = mmap(NULL, pages * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * 4096, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++) memory[page * 4096] = 1;
    munmap(memory, pages * 4096);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    struct tally brief = {0}, lengthy = {0};
    if (!strcmp(mode, "sleep")) {
        for (int round = 0; round < 50; round++) {
            for (int again = 0; again < 6; again++) wait_briefly(&brief);
            wait_long(&lengthy);
        }
        print("wait_briefly", brief);
        print("wait_long", lengthy);
    } else if (!strcmp(mode, "rapid")) {
        while (brief.seconds < 3) wait_barely(&brief);
        print("wait_barely", brief);
    } else if (!strcmp(mode, "compete")) {
        // On one CPU, the two keep preempting each other.
        pin_to(sched_getcpu());
        pthread_t other;
        pthread_create(&other, NULL, compete, NULL);
        compete(NULL);
        pthread_join(other, NULL);
        wait_long(&lengthy);
    } else if (!strcmp(mode, "fault")) {
        for (int round = 0; round < 20; round++) touch_pages(2000);
    } else {
        wait_forever();
    }
}
