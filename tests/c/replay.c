/*
 * replay ARGUMENT...
 *
 * Links through libprobelink with no linker at hand. The files `recorded-image` and `recorded-map` are what ld64.lld
 * wrote for the same arguments, and are copied to where it is asked to write.
 */

#include <stdio.h>
#include <string.h>

#include <probelink.h>

static int copy(const char *from, const char *to) {
    FILE *source = fopen(from, "rb");
    if (source == NULL) {
        return 1;
    }
    FILE *target = fopen(to, "wb");
    int has_failed = target == NULL;
    for (int byte = 0; !has_failed && (byte = fgetc(source)) != EOF;) {
        has_failed = fputc(byte, target) == EOF;
    }
    has_failed |= target != NULL && fclose(target) != 0;
    return fclose(source) != 0 || has_failed;
}

static const char *last_operand(const probelink_run *run, const char *flag) {
    const char *operand = "";
    for (size_t index = 1; index < run->argument_count; index++) {
        if (strcmp(run->arguments[index - 1], flag) == 0) {
            operand = run->arguments[index];
        }
    }
    return operand;
}

static int replay(void *context, probelink_run *run) {
    (void)context;
    return copy("recorded-image", last_operand(run, "-o")) || copy("recorded-map", last_operand(run, "-map"));
}

int main(int count, char **words) {
    const probelink_linker linker = {
        .size = sizeof linker,
        .dialect = PROBELINK_DIALECT_LD64_LLD,
        .arguments = (const char *const *)words + 1,
        .argument_count = (size_t)count - 1,
        .run = replay,
    };
    probelink_error *error = NULL;
    if (probelink_link(&linker, NULL, &error) != PROBELINK_OK) {
        puts(probelink_error_message(error));
        return 1;
    }
    return 0;
}
