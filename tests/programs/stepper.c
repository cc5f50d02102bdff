// Single-steps a program from its first SIGCONT to its second. It prints the program's mappings, and then for each
// instruction `step ADDRESS` and the 16 bytes there as two words.
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

// The signal that stopped it, or 0 if it ended.
static int resume(int request, pid_t child) {
    int status;
    if (ptrace(request, child, 0, 0) != 0 || waitpid(child, &status, 0) != child) return 0;
    return WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
}

int main(int count, char **arguments) {
    if (count < 2) return 2;
    pid_t child = fork();
    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(arguments[1], arguments + 1);
        _exit(127);
    }
    if (waitpid(child, NULL, 0) != child || resume(PTRACE_CONT, child) != SIGCONT) return 1;

    char line[4096];
    snprintf(line, sizeof line, "/proc/%d/maps", child);
    FILE *maps = fopen(line, "r");
    while (maps && fgets(line, sizeof line, maps)) fputs(line, stdout);

    int stop;
    while ((stop = resume(PTRACE_SINGLESTEP, child)) == SIGTRAP) {
        struct user_regs_struct registers;
        ptrace(PTRACE_GETREGS, child, 0, &registers);
        long low = ptrace(PTRACE_PEEKTEXT, child, registers.rip, 0);
        long high = ptrace(PTRACE_PEEKTEXT, child, registers.rip + 8, 0);
        printf("step %llx %lx %lx\n", registers.rip, low, high);
    }
    fflush(stdout);
    return stop == SIGCONT && resume(PTRACE_CONT, child) == 0 ? 0 : 1;
}
