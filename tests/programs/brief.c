// brief COUNT: on a line of input, runs that many copies of itself, two at a time, as a build would.
// Each burns 20 ms and prints "burnt SECONDS".
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

FRAME void brief_work(void) { BURN(0.02); }

int main(int argc, char **argv) {
    if (argc == 1) {
        double start = thread_seconds();
        brief_work();
        printf("burnt %f\n", thread_seconds() - start);
        return 0;
    }
    pause_at("ready");
    for (int started = 0; started < atoi(argv[1]); started++) {
        if (started >= 2) wait(NULL);
        if (fork() == 0) _exit(execl(argv[0], argv[0], NULL));
    }
    while (wait(NULL) > 0) {}
    pause_at("done");
    return 0;
}
