// shares FIRST SECOND: spends so many seconds of CPU time in each of two functions.
#include "burn.h"

FRAME void first(double seconds) { BURN(seconds); }
FRAME void second(double seconds) { BURN(seconds); }

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    first(atof(argv[1]));
    second(atof(argv[2]));
    return 0;
}
