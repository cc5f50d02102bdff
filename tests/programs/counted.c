// counted: when told to, runs instructions split 70/30 between two functions. It counts them and their cycles with
// perf events of its own, and prints both totals.
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

#define SPIN(times) for (unsigned spin = (times); spin != 0; spin--) __asm__ volatile("")

FRAME void seventy(unsigned unit) { SPIN(7 * unit); }
FRAME void thirty(unsigned unit) { SPIN(3 * unit); }

FRAME void work(void) {
    for (int round = 0; round < 4; round++) {
        seventy(1500000);
        thirty(1500000);
    }
}

static int start_counting(int event) {
    struct perf_event_attr counter = {.type = PERF_TYPE_HARDWARE, .size = sizeof counter, .config = event};
    return syscall(SYS_perf_event_open, &counter, 0, -1, -1, 0);
}

static long counted(int counter) {
    long total;
    if (read(counter, &total, sizeof total) != sizeof total) exit(1);
    close(counter);
    return total;
}

int main(void) {
    pause_at("ready");
    int instructions = start_counting(PERF_COUNT_HW_INSTRUCTIONS), cycles = start_counting(PERF_COUNT_HW_CPU_CYCLES);
    work();
    printf("instructions %ld\n", counted(instructions));
    printf("cycles %ld\n", counted(cycles));
    pause_at("done");
    return 0;
}
