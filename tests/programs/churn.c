// churn FOLDER COUNT: that many times, copies itself to a new name in the folder, runs the copy for 2 ms, prints
// its name and deletes it a little later.
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

enum { KEPT = 200 };

FRAME void churn_work(void) { BURN(0.002); }

static const char *copy_name(const char *folder, long number) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/churn-%ld", folder, number);
    return path;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        churn_work();
        return 0;
    }
    int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    for (long number = 0; number < atol(argv[2]); number++) {
        unlink(copy_name(argv[1], number - KEPT));
        const char *path = copy_name(argv[1], number);
        int copy = open(path, O_WRONLY | O_CREAT | O_EXCL, 0755), status;
        if (sendfile(copy, self, &(off_t){0}, 1 << 30) <= 0 || close(copy) != 0) return 1;
        if (fork() == 0) _exit(execl(path, path, NULL));
        if (wait(&status) < 0 || status != 0) return 1;
        puts(path);
        fflush(stdout);
    }
    return 0;
}
