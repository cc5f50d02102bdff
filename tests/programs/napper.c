// Works for a millisecond and sleeps for nine, for ever: it has samples of both kinds, and costs little.
#include <unistd.h>

#include "burn.h"

FRAME void work(void) { BURN(0.001); }

int main(void) {
    dprintf(STDOUT_FILENO, "ready\n");
    for (;;) {
        work();
        usleep(9000);
    }
}
