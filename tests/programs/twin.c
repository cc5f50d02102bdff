// Built twice, with another NAME and PADDING, so that the same addresses get other names and other unwind rules.
// While it burns, the thread is called NAME: that tells a test which of the two was really running.
//
// As a program it follows its arguments: "burn SECONDS", "fork SECONDS" (a child burns), "load LIBRARY SECONDS"
// (another twin burns, and its address is printed), "wait" (for children), "thread SECONDS" (one burns,
// and is joined), "leave SECONDS" (one burns, and the first thread ends) and "exec PROGRAM" (with the rest).
// Any other word is printed, and waits for a line of input.
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

#define PASTE(name, suffix) name##suffix
#define OWN(name, suffix) PASTE(name, suffix)
#define QUOTE(name) #name
#define TEXT(name) QUOTE(name)

FRAME void OWN(NAME, _inner)(double seconds) { BURN(seconds); }

FRAME void OWN(NAME, _outer)(double seconds) {
    char padding[PADDING];
    __asm__ volatile("" : : "r"(padding) : "memory");
    OWN(NAME, _inner)(seconds);
}

FRAME void burn(double seconds) {
    prctl(PR_SET_NAME, TEXT(NAME));
    OWN(NAME, _outer)(seconds);
    prctl(PR_SET_NAME, "between");
}

static void *burn_in_thread(void *seconds) { return burn(atof(seconds)), NULL; }

int main(int argc, char **argv) {
    for (char **word = argv + 1; word < argv + argc; word++) {
        if (strcmp(*word, "burn") == 0) {
            burn(atof(*++word));
        } else if (strcmp(*word, "fork") == 0) {
            double seconds = atof(*++word);
            if (fork() == 0) return burn(seconds), 0;
        } else if (strcmp(*word, "thread") == 0 || strcmp(*word, "leave") == 0) {
            pthread_t thread;
            pthread_create(&thread, NULL, burn_in_thread, word[1]);
            if (**word++ == 'l') pthread_exit(NULL);
            pthread_join(thread, NULL);
        } else if (strcmp(*word, "load") == 0) {
            void *library = dlopen(*++word, RTLD_NOW);
            void (*loaded)(double) = dlsym(library, "burn");
            dprintf(STDOUT_FILENO, "%p\n", (void *)loaded);
            loaded(atof(*++word));
            dlclose(library);
        } else if (strcmp(*word, "wait") == 0) {
            while (wait(NULL) > 0) {}
        } else if (strcmp(*word, "exec") == 0) {
            return execv(word[1], word + 1);
        } else {
            pause_at(*word);
        }
    }
    return 0;
}
