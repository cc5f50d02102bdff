// split SECONDS: spends that much CPU time, split 50/30/20 between three functions, and prints what it used.
#include "burn.h"

FRAME void fifty(double seconds) { BURN(seconds); }
FRAME void thirty(double seconds) { BURN(seconds); }
FRAME void twenty(double seconds) { BURN(seconds); }

FRAME void work(double seconds) {
    // Each aims at a running total, so that overshooting does not add up.
    double mark = thread_seconds(), round = seconds < 0.1 ? seconds : 0.1;
    for (double end = mark + seconds - round / 2; mark < end; mark += round) {
        fifty(mark + 0.5 * round - thread_seconds());
        thirty(mark + 0.8 * round - thread_seconds());
        twenty(mark + round - thread_seconds());
    }
}

int main(int argc, char **argv) {
    work(argc > 1 ? atof(argv[1]) : 1e9);
    printf("%f\n", seconds_on(CLOCK_PROCESS_CPUTIME_ID));
    return 0;
}
