// storm COUNT: two workers each start that many processes and threads, which end at once.
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static void *nothing(void *unused) { return unused; }

FRAME void start_many(int count) {
    // The kernel then takes a child's pid away while the child is still running.
    signal(SIGCHLD, SIG_IGN);
    for (int started = 0; started < count; started++) {
        pid_t child = fork();
        if (child <= 0) _exit(child < 0);
        waitpid(child, NULL, 0);
        pthread_t thread;
        if (pthread_create(&thread, NULL, nothing, NULL) != 0) _exit(1);
        pthread_join(thread, NULL);
    }
}

int main(int argc, char **argv) {
    pid_t other = fork();
    start_many(argc > 1 ? atoi(argv[1]) : 0);
    if (other > 0) wait(NULL);
    return other < 0;
}
