// recursive SECONDS: half the time under direct recursion, 30% under mutual recursion, and 20% under neither.
#include "burn.h"

FRAME void bottom(double seconds) { BURN(seconds); }

FRAME void direct(int depth, double seconds) {
    if (depth > 1) direct(depth - 1, seconds);
    else bottom(seconds);
}

FRAME void pong(int depth, double seconds);

FRAME void ping(int depth, double seconds) {
    if (depth > 1) pong(depth - 1, seconds);
    else bottom(seconds);
}

FRAME void pong(int depth, double seconds) { ping(depth - 1, seconds); }

int main(int argc, char **argv) {
    double seconds = argc > 1 ? atof(argv[1]) : 1;
    direct(20, 0.5 * seconds);
    ping(11, 0.3 * seconds);
    bottom(0.2 * seconds);
    return 0;
}
