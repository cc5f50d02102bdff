// relay N: runs ./jobN with N - 1, and so on down to 0. With links of those names to itself, it has ever new names.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int left = argc > 1 ? atoi(argv[1]) : 0;
    if (left == 0) return 0;
    char name[32], next[16];
    snprintf(name, sizeof name, "./job%d", left);
    snprintf(next, sizeof next, "%d", left - 1);
    execl(name, name, next, NULL);
    return 1;
}
