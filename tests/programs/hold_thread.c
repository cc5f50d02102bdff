// hold_thread TID: stops one thread of a process, and only that one, until its own standard input ends.
// hold_thread TID forever: holds it until its process ends.
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

int main(int argc, char **argv) {
    pid_t thread = argc > 1 ? atoi(argv[1]) : 0;
    if (ptrace(PTRACE_SEIZE, thread, 0, 0) || ptrace(PTRACE_INTERRUPT, thread, 0, 0)) return perror("ptrace"), 1;
    waitpid(thread, NULL, __WALL);
    puts("held");
    fflush(stdout);
    // A thread that is killed meanwhile stays until its tracer has seen that.
    if (argc > 2) return waitpid(thread, NULL, __WALL) != thread;
    while (getchar() != EOF) {}
    return 0;
}
