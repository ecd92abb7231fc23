/*
 * hits before|running PROGRAM IMAGE [SITE SEMAPHORE]...
 *
 * Runs PROGRAM with a uprobe at each SITE, and prints how often each was hit. Both numbers are offsets in the file
 * IMAGE. The probes are set before the program starts, or when it stops itself, which it must do if it is given an
 * argument. Only that child is traced.
 */

#define _GNU_SOURCE
#include <linux/perf_event.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FIRST_PROBE = 4, SEMAPHORE_SHIFT = 32 };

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

static unsigned uprobe_type(void) {
    char text[16] = "";
    FILE *file = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
    require(file != NULL && fgets(text, sizeof text, file) != NULL, "the kernel's uprobes");
    require(fclose(file) == 0, "fclose");
    return (unsigned)strtoul(text, NULL, 10);
}

int main(int count, char **words) {
    require(count > FIRST_PROBE, "usage");
    int is_before = strcmp(words[1], "before") == 0;
    child = fork();
    require(child >= 0, "fork");
    if (child == 0) {
        require(!is_before || raise(SIGSTOP) == 0, "raise");
        execl(words[2], words[2], is_before ? NULL : "stop", NULL);
        require(0, words[2]);
    }
    int status = 0;
    require(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status), "the child did not stop");

    int probes = (count - FIRST_PROBE) / 2;
    int counters[probes + 1];
    for (int index = 0; index < probes; index++) {
        struct perf_event_attr event = {.type = uprobe_type(), .size = sizeof event};
        event.config1 = (uintptr_t)words[3];
        event.config2 = strtoull(words[FIRST_PROBE + 2 * index], NULL, 0);
        event.config = strtoull(words[FIRST_PROBE + 2 * index + 1], NULL, 0) << SEMAPHORE_SHIFT;
        counters[index] = (int)syscall(SYS_perf_event_open, &event, child, -1, -1, PERF_FLAG_FD_CLOEXEC);
        require(counters[index] >= 0, "perf_event_open");
    }
    require(kill(child, SIGCONT) == 0 && waitpid(child, &status, 0) == child && status == 0, "the child failed");
    for (int index = 0; index < probes; index++) {
        unsigned long long hits = 0;
        require(read(counters[index], &hits, sizeof hits) == sizeof hits, "read");
        printf("%llu\n", hits);
    }
    return 0;
}
