/* Keeps the arguments of a probe for libbpf_arguments.c. */

#include <asm/ptrace.h>
#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>
#include <bpf/usdt.bpf.h>

enum { MAX_ARGUMENTS = 12 };

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_ARGUMENTS);
    __type(key, unsigned);
    __type(value, long);
} arguments SEC(".maps");

char licence[] SEC("license") = "Dual MIT/GPL";

SEC("usdt") int keep_arguments(struct pt_regs *context) {
    for (unsigned index = 0; index < MAX_ARGUMENTS; index++) {
        unsigned key = index;
        long value = 0;
        if (bpf_usdt_arg(context, index, &value) == 0) {
            bpf_map_update_elem(&arguments, &key, &value, BPF_ANY);
        }
    }
    return 0;
}
