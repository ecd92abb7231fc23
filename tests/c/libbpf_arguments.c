/*
 * libbpf_arguments OBJECT PROGRAM PROVIDER PROBE
 *
 * Runs PROGRAM under libbpf, and prints the arguments of the probe's last hit. OBJECT is arguments.bpf.c, compiled.
 * Only that child is traced.
 */

#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bpf/libbpf.h>

static pid_t child;

static void require(int holds, const char *what) {
    if (!holds) {
        perror(what);
        if (child > 0) {
            kill(child, SIGKILL);
        }
        exit(1);
    }
}

int main(int count, char **words) {
    require(count == 5, "usage");
    child = fork();
    require(child >= 0, "fork");
    if (child == 0) {
        require(raise(SIGSTOP) == 0, "raise");
        execl(words[2], words[2], NULL);
        require(0, words[2]);
    }
    int status = 0;
    require(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status), "the child did not stop");

    struct bpf_object *object = bpf_object__open(words[1]);
    require(object != NULL && bpf_object__load(object) == 0, words[1]);
    struct bpf_program *program = bpf_object__find_program_by_name(object, "keep_arguments");
    require(bpf_program__attach_usdt(program, child, words[2], words[3], words[4], NULL) != NULL, "attaching");
    require(kill(child, SIGCONT) == 0 && waitpid(child, &status, 0) == child && status == 0, "the child failed");

    struct bpf_map *arguments = bpf_object__find_map_by_name(object, "arguments");
    long value = 0;
    for (unsigned index = 0; bpf_map__lookup_elem(arguments, &index, sizeof index, &value, sizeof value, 0) == 0;
         index++) {
        printf(" %ld", value);
    }
    return 0;
}
