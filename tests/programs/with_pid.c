// with_pid PID COMMAND...: runs the command as a child with that pid, and waits for it.
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    pid_t wanted = atoi(argv[1]);
    struct clone_args how = {.exit_signal = SIGCHLD, .set_tid = (size_t)&wanted, .set_tid_size = 1};
    long child = syscall(SYS_clone3, &how, sizeof how);
    if (child == 0) execv(argv[2], argv + 2);
    if (child <= 0) return perror("with_pid"), 1;
    int status;
    // As the first process of a pid namespace it also collects orphans, whose end must not be its own.
    for (pid_t ended; (ended = wait(&status)) > 0;)
        if (ended == child) return status != 0;
    return 1;
}
