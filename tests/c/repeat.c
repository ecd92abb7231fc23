/*
 * repeat DIALECT LINKER ARGUMENT...
 *
 * Links a hundred times in one process, with a failing link after each. Built with AddressSanitizer, it fails if
 * anything is lost. It also fails if the heap, the open files, the threads or the mapped inputs grow.
 */

#define _GNU_SOURCE
#include <dirent.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <probelink.h>
#include <sanitizer/allocator_interface.h>

/* A table of threads in one of the library's dependencies is collected late, and stays below this. */
enum { HEAP_SLACK = 64 * 1024, WARM_UP = 10, LINKS = 100 };

static int run_program(void *program, probelink_run *run) {
    const char *words[run->argument_count + 2];
    words[0] = program;
    for (size_t i = 0; i <= run->argument_count; i++) {
        words[i + 1] = run->arguments[i];
    }
    pid_t child = 0;
    int status = 0;
    if (posix_spawnp(&child, program, NULL, NULL, (char **)words, environ) != 0 || waitpid(child, &status, 0) < 0) {
        return 1;
    }
    return status != 0;
}

static int fail(void *context, probelink_run *run) {
    (void)context;
    (void)run;
    return 3;
}

static int entries(const char *path) {
    DIR *folder = opendir(path);
    if (!folder) {
        abort();
    }
    int count = 0;
    while (readdir(folder)) {
        count++;
    }
    closedir(folder);
    return count;
}

static int mapped_files(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps) {
        abort();
    }
    int count = 0;
    for (char line[4096]; fgets(line, sizeof line, maps);) {
        count += strchr(line, '/') != NULL;
    }
    fclose(maps);
    return count;
}

static void link_twice(probelink_linker linker) {
    probelink_error *error = NULL;
    if (probelink_link(&linker, NULL, &error) != PROBELINK_OK) {
        fprintf(stderr, "%s\n", probelink_error_message(error));
        exit(1);
    }
    linker.run = fail;
    if (probelink_link(&linker, NULL, &error) != PROBELINK_ERROR_LINKER || probelink_error_exit_code(error) != 3) {
        fprintf(stderr, "the linker's failure was lost\n");
        exit(1);
    }
    probelink_error_free(error);
}

int main(int argc, char **argv) {
    const probelink_linker linker = {
        .size = sizeof linker,
        .dialect = (uint32_t)strtoul(argv[1], NULL, 10),
        .arguments = (const char *const *)argv + 3,
        .argument_count = (size_t)argc - 3,
        .run = run_program,
        .context = argv[2],
    };
    for (int i = 0; i < WARM_UP; i++) {
        link_twice(linker);
    }
    const int files = entries("/proc/self/fd") + mapped_files();
    const size_t heap = __sanitizer_get_current_allocated_bytes();
    for (int i = 0; i < LINKS; i++) {
        link_twice(linker);
    }
    const size_t heap_after = __sanitizer_get_current_allocated_bytes();
    const int new_files = entries("/proc/self/fd") + mapped_files() - files;
    /* Without `.` and `..`. */
    const int threads = entries("/proc/self/task") - 2;
    fprintf(stderr, "heap: %zu bytes before, %zu after\n", heap, heap_after);
    printf("%d more files, %d thread\n", new_files, threads);
    return heap_after > heap + HEAP_SLACK;
}
