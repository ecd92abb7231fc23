/*
 * Prints a checksum of each kind of its own memory, and fires three probes.
 *
 * DATA and ZEROS are sizes. GO_SECTION and STOP_SECTION hold the semaphores. With LIBRARY it has no `main`.
 */

#define _SDT_HAS_SEMAPHORES 1
#include <stdio.h>
#include <sys/sdt.h>

#define SEMAPHORE(place) __attribute__((section(place), visibility("hidden"))) volatile unsigned short

SEMAPHORE(GO_SECTION) app_go_semaphore;
SEMAPHORE(STOP_SECTION) app_stop_semaphore;
SEMAPHORE(GO_SECTION) app_always_semaphore;

volatile char data[DATA] = {1, 2, 3};
volatile char zeros[ZEROS];
__thread volatile char own_data[24] = {4};
__thread volatile char own_zeros[40];
__attribute__((section(".table"))) const char table[] = {11, 22, 33};
__attribute__((section(".state"))) volatile char state[] = {44, 55};
volatile char *const relocated[] = {data, state};

static unsigned sum(const volatile char *bytes, unsigned size) {
    unsigned all = 0;
    while (size--) {
        all = 31 * all + *bytes++;
    }
    return all;
}

#define SUM(array) sum(array, sizeof(array))

__attribute__((visibility("hidden"))) int unused(int number) {
    STAP_PROBE(app, always);
    return number + 1;
}

int report(void) {
    STAP_PROBE(app, always);
    if (app_go_semaphore) {
        STAP_PROBE(app, go);
    }
    if (app_stop_semaphore) {
        STAP_PROBE(app, stop);
    }
    printf("%x %x %x %x ", SUM(data), SUM(zeros), SUM(own_data), SUM(own_zeros));
    printf("%x %x %x\n", SUM(table), SUM(state), sum(relocated[(int)zeros[0]], 2));
    return 0;
}

#ifndef LIBRARY
int main(void) { return report(); }
#endif
