/*
 * The pass by phase, as a linker with its own layout would call it. It places the pieces of some Mach-O objects one
 * after another, and prints what a linker would write.
 *
 *     cc phases.c $(pkg-config --cflags --libs probelink) -o phases && ./phases OBJECT...
 */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <probelink.h>

struct object {
    uint8_t *bytes;
    uint32_t piece_count;
};

static probelink_error *error;

static void check(probelink_status status) {
    if (status != PROBELINK_OK) {
        fprintf(stderr, "phases: %s\n", probelink_error_message(error));
        probelink_error_free(error);
        exit(1);
    }
}

static struct object add_file(probelink_pass *pass, const char *path) {
    FILE *file = fopen(path, "rb");
    long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    struct object object = {size > 0 ? malloc((size_t)size) : NULL, 0};
    if (!object.bytes || fseek(file, 0, SEEK_SET) != 0 || fread(object.bytes, (size_t)size, 1, file) != 1) {
        fprintf(stderr, "phases: cannot read %s\n", path);
        exit(1);
    }
    fclose(file);
    uint32_t piece_count = 0;
    check(probelink_pass_add_object(pass, path, object.bytes, (size_t)size, &piece_count, &error));
    object.piece_count = piece_count;
    return object;
}

/* Takes room at the end of the image. */
static uint64_t allocate(uint64_t *end, uint64_t length, uint64_t alignment) {
    uint64_t address = (*end + alignment - 1) / alignment * alignment;
    *end = address + length;
    return address;
}

static void print(const char *what, uint64_t address, probelink_bytes bytes) {
    printf("%s %#" PRIx64 " ", what, address);
    for (size_t i = 0; i < bytes.size; i++) {
        printf("%02x", bytes.data[i]);
    }
    printf("\n");
}

int main(int argc, char **argv) {
    const uint32_t object_count = (uint32_t)argc - 1;
    struct object *objects = calloc((size_t)argc, sizeof *objects);
    if (!objects) {
        return 1;
    }
    probelink_pass *pass = NULL;

    /* 1. Add the objects. */
    check(probelink_pass_new(NULL, &pass, &error));
    for (uint32_t i = 0; i < object_count; i++) {
        objects[i] = add_file(pass, argv[i + 1]);
    }

    /* 2. Say what is live. A linker that strips code would call probelink_pass_set_liveness here. */
    check(probelink_pass_select(pass, &error));

    /* 3. Take the sizes, and give addresses. */
    probelink_plan plan = {.size = sizeof plan};
    check(probelink_pass_plan(pass, &plan, &error));
    uint64_t end = 0x100000000;
    for (probelink_piece_id id = {0, 0}; id.object < object_count; id.object++) {
        for (id.piece = 0; id.piece < objects[id.object].piece_count; id.piece++) {
            probelink_piece piece = {.size = sizeof piece};
            check(probelink_pass_piece(pass, id, &piece, &error));
            if (piece.fate == PROBELINK_FATE_KEPT) {
                check(probelink_pass_place_piece(pass, id, allocate(&end, piece.length, piece.alignment), &error));
            }
        }
    }
    uint64_t section_addresses[plan.section_count + 1];
    probelink_section section = {.size = sizeof section};
    for (size_t i = 0; i < plan.section_count; i++) {
        check(probelink_pass_section(pass, i, &section, &error));
        section_addresses[i] = allocate(&end, section.length, section.alignment);
        check(probelink_pass_place_section(pass, i, section_addresses[i], &error));
    }

    /* 4. Take the patches and the contents. */
    check(probelink_pass_finish(pass, &error));
    for (size_t i = 0; i < plan.site_count; i++) {
        probelink_site site = {.size = sizeof site};
        check(probelink_pass_site(pass, i, &site, &error));
        print("patch", site.address, site.patch);
    }
    for (size_t i = 0; i < plan.section_count; i++) {
        check(probelink_pass_section(pass, i, &section, &error));
        print(section.name, section_addresses[i], section.contents);
    }

    probelink_pass_free(pass);
    for (uint32_t i = 0; i < object_count; i++) {
        free(objects[i].bytes);
    }
    free(objects);
    return 0;
}
