// scattered SECONDS: burns in an inlined function of a section that a linker can place in a segment of its own.
#include "burn.h"

INLINE void inlined(double seconds) { BURN(seconds); }

__attribute__((section(".far"))) FRAME void far_away(double seconds) { inlined(seconds); }

FRAME void nearby(double seconds) { far_away(seconds); }

int main(int argc, char **argv) {
    nearby(atof(argv[argc - 1]));
    return 0;
}
