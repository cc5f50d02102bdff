// family SECONDS: every kind of thread and descendant burns that long, in a function named after its kind.
// The old ones exist when it prints "ready"; all start on a line of input.
#include <pthread.h>
#include <unistd.h>

#include "burn.h"

static double seconds;
static int start[2], alive[2];

#define MEMBER(name)                  \
    FRAME void *name(void *nothing) { \
        char byte;                    \
        if (read(start[0], &byte, 1) == 0) BURN(seconds); \
        return nothing;               \
    }

MEMBER(main_thread)
MEMBER(old_thread)
MEMBER(new_thread)
MEMBER(old_child)
MEMBER(old_grandchild)
MEMBER(new_child)
MEMBER(daemonised)

int main(int argc, char **argv) {
    seconds = argc > 1 ? atof(argv[1]) : 1;
    // A read from either pipe ends when the last process has closed the other end.
    int forked[2];
    char byte;
    if (pipe(start) || pipe(alive) || pipe(forked)) return 1;
    if (fork() == 0) {
        close(start[1]);
        void *(*member)(void *) = fork() == 0 ? old_grandchild : old_child;
        close(forked[1]);
        _exit(member(NULL) != NULL);
    }
    close(forked[1]);
    if (read(forked[0], &byte, 1) != 0) return 1;
    pthread_t old, new;
    pthread_create(&old, NULL, old_thread, NULL);

    pause_at("ready");
    close(start[1]);
    if (fork() == 0) _exit(new_child(NULL) != NULL);
    if (fork() == 0) {
        setsid();
        _exit(fork() == 0 && daemonised(NULL) != NULL);
    }
    pthread_create(&new, NULL, new_thread, NULL);
    main_thread(NULL);

    pthread_join(old, NULL);
    pthread_join(new, NULL);
    close(alive[1]);
    if (read(alive[0], &byte, 1) != 0) return 1;
    pause_at("done");
    return 0;
}
