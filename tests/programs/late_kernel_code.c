// late_kernel_code module|bpf SECONDS: spends that long in the wp512 module, or in a BPF program that it loads.
#include <linux/bpf.h>
#include <linux/if_alg.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

static char data[1 << 14];

FRAME int hash_in_module(double until) {
    struct sockaddr_alg algorithm = {.salg_family = AF_ALG, .salg_type = "hash", .salg_name = "wp512"};
    int family = socket(AF_ALG, SOCK_SEQPACKET, 0);
    if (bind(family, (struct sockaddr *)&algorithm, sizeof algorithm)) return -1;
    for (int hash = accept(family, NULL, NULL); thread_seconds() < until;)
        if (write(hash, data, sizeof data) < 0) return -1;
    return 0;
}

FRAME int run_bpf_program(double until) {
    enum { LENGTH = 2000 };
    static struct bpf_insn code[LENGTH] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1}};
    for (int at = 1; at < LENGTH; at++) code[at] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 3};
    code[LENGTH - 1] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};

    // Before Linux 5.11, programs count against a limit of locked memory that the agent has used up.
    setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
    static union bpf_attr load, run;
    load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    load.insns = (size_t)code;
    load.insn_cnt = LENGTH;
    load.license = (size_t) "Dual MIT/GPL";
    strcpy(load.prog_name, "late_program");
    run.test.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
    run.test.data_in = (size_t)data;
    run.test.data_size_in = 64;
    run.test.repeat = 2000;
    while (thread_seconds() < until)
        if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run)) return -1;
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    if ((strcmp(argv[1], "bpf") == 0 ? run_bpf_program : hash_in_module)(atof(argv[2]))) return perror(argv[1]), 1;
    pause_at("done");
    return 0;
}
