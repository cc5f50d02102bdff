// fuse_folder FOLDER MOUNT: serves a folder's files, read-only, and obeys lines on its standard input.
// After "hang" it takes every request and answers none, as a server in a deadlock does; after "hang reads", only those.
// "answer" ends that. It offers no read-ahead, so each page that is not cached is one request that a reader waits for.
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MAX_FILES = 64, MAX_HELD = 1024, REQUEST_BYTES = 1 << 17 };

static int device, folder;
// A file's node is its index here. The root's is 1.
static struct {
    char name[256];
    int descriptor;
} nodes[MAX_FILES];
static int node_count = 2;

static void reply(const struct fuse_in_header *request, int error, const void *body, size_t len) {
    struct fuse_out_header header = {sizeof header + len, -error, request->unique};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)body, len}};
    // A request that was given up meanwhile takes no answer.
    if (writev(device, parts, 2) < 0 && errno != ENOENT) exit(1);
}

static struct fuse_attr attributes(int node) {
    struct stat file;
    fstat(nodes[node].descriptor, &file);
    return (struct fuse_attr){.ino = node, .size = file.st_size, .mode = file.st_mode, .nlink = 1};
}

static int look_up(const char *name) {
    for (int node = 2; node < node_count; node++)
        if (!strcmp(nodes[node].name, name)) return node;
    if (node_count == MAX_FILES || (nodes[node_count].descriptor = openat(folder, name, O_RDONLY)) < 0) return 0;
    snprintf(nodes[node_count].name, sizeof nodes->name, "%s", name);
    return node_count++;
}

static void serve(const struct fuse_in_header *request) {
    const void *body = request + 1;
    if (request->opcode == FUSE_INIT) {
        struct fuse_init_out terms = {.major = FUSE_KERNEL_VERSION, .minor = 31, .max_write = 4096};
        reply(request, 0, &terms, sizeof terms);
    } else if (request->opcode == FUSE_LOOKUP) {
        struct fuse_entry_out entry = {.nodeid = look_up(body)};
        if (entry.nodeid) entry.attr = attributes(entry.nodeid);
        reply(request, 0, &entry, sizeof entry);
    } else if (request->opcode == FUSE_GETATTR) {
        struct fuse_attr_out found = {.attr = attributes(request->nodeid)};
        reply(request, 0, &found, sizeof found);
    } else if (request->opcode == FUSE_OPEN) {
        struct fuse_open_out opened = {.open_flags = FOPEN_KEEP_CACHE};
        reply(request, 0, &opened, sizeof opened);
    } else if (request->opcode == FUSE_READ) {
        static char bytes[REQUEST_BYTES];
        const struct fuse_read_in *wanted = body;
        reply(request, 0, bytes, pread(nodes[request->nodeid].descriptor, bytes, wanted->size, wanted->offset));
    } else if (request->opcode != FUSE_FORGET && request->opcode != FUSE_BATCH_FORGET && request->opcode != FUSE_INTERRUPT) {
        reply(request, ENOSYS, NULL, 0);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    nodes[1].descriptor = folder = open(argv[1], O_RDONLY);
    device = open("/dev/fuse", O_RDWR);
    char options[128], order[64] = "";
    sprintf(options, "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", device);
    if (mount("folder", argv[2], "fuse", MS_RDONLY, options)) return perror("mount"), 1;
    setlinebuf(stdout);
    puts("mounted");

    static struct fuse_in_header *held[MAX_HELD];
    int held_count = 0;
    for (struct pollfd inputs[] = {{STDIN_FILENO, POLLIN, 0}, {device, POLLIN, 0}}; poll(inputs, 2, -1) > 0;) {
        if (inputs[0].revents) {
            if (!fgets(order, sizeof order, stdin)) return 0;
            for (; held_count > 0; free(held[held_count])) serve(held[--held_count]);
            printf("obeying %s", order);
            continue;
        }
        struct fuse_in_header *request = malloc(REQUEST_BYTES);
        int is_taken = read(device, request, REQUEST_BYTES) > 0;
        int hangs = !strcmp(order, "hang\n") || (!strcmp(order, "hang reads\n") && request->opcode == FUSE_READ);
        if (is_taken && hangs && held_count < MAX_HELD) {
            held[held_count++] = request;
            continue;
        }
        if (is_taken) serve(request);
        free(request);
    }
    return 1;
}
