// libprobelink: the probelink pass for linkers written in C, C++ or Zig.
//
// There are two ways in. `probelink_link` does a whole link around the host's linker. A `probelink_pass` does one
// phase at a time, for a linker with its own layout. An ELF linker needs only `probelink_repair_new`, on its finished image.
//
// Errors. A function that can fail returns a `probelink_status`, and its last parameter is `error`. On failure, unless
// `error` is null, `*error` gets a new object that the caller frees. On success `*error` is set to null. Other outputs
// are written only on success. A null pointer, an index out of range and a call out of order are errors, and no
// exception or panic leaves the library.
//
// Ownership. What the caller passes in stays the caller's, and is read only during the call, unless the function says
// otherwise. Each handle has one owner, who frees it once with its own function. Freeing null does nothing. Pointers
// that a handle gives out are the handle's, and last until it is freed. Strings end in NUL; paths may hold any bytes.
//
// Growth. A struct whose first field is `size` may gain fields in later versions. Zero it, and set `size` to its
// `sizeof`. Enums may gain values.
//
// Threads. The library has no global state. Calls on different handles, and links to different outputs, may run in
// parallel. So may calls on one handle that all take it as `const`. Callbacks come on the thread of the call, and must
// not throw or `longjmp`.
//
// `cargo xtask header` makes this file.

#ifndef PROBELINK_H
#define PROBELINK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// ld64.lld, for Mach-O.
#define PROBELINK_DIALECT_LD64_LLD 1

// Apple's ld64, and any other linker that takes its arguments and writes its map.
#define PROBELINK_DIALECT_LD64 2

// `zig cc`. The first argument is `cc` or `c++`.
#define PROBELINK_DIALECT_ZIG 3

// GNU ld, for ELF or MinGW, and any other linker that takes its arguments.
#define PROBELINK_DIALECT_GNU 4

// ld.lld, for ELF or MinGW.
#define PROBELINK_DIALECT_LD_LLD 5

// lld-link, for PE.
#define PROBELINK_DIALECT_LLD_LINK 6

// The linker of Xcode 15 and later.
#define PROBELINK_DIALECT_LD_PRIME 7

// GNU gold.
#define PROBELINK_DIALECT_GOLD 8

// mold.
#define PROBELINK_DIALECT_MOLD 9

// wild.
#define PROBELINK_DIALECT_WILD 10

// Patch the sites and write no DOF, like `-no_dtrace_dof`.
#define PROBELINK_OMIT_DOF 1

// Keep one copy of every pseudo-probe descriptor, even if no live record mentions it.
#define PROBELINK_KEEP_UNUSED_DESCRIPTORS 2

// Warn if one function is left with descriptors of two hashes.
#define PROBELINK_WARN_HASH_CONFLICTS 4

// Fail if one function is left with descriptors of two hashes.
#define PROBELINK_DENY_HASH_CONFLICTS 8

// The piece is in the output. Keeping pieces in output order gives Apple's DOF byte for byte.
#define PROBELINK_LIVE 1

// The piece is stripped, or is a weak copy that lost.
#define PROBELINK_DEAD 2

// The piece shares the bytes of a live piece with the same probes.
#define PROBELINK_FOLDED 3

// How a call ended.
typedef enum probelink_status {
    // It succeeded.
    PROBELINK_OK = 0,
    // A pointer is null, or an index, size or constant is out of range. Nothing has changed.
    PROBELINK_ERROR_ARGUMENT = 1,
    // The call does not belong in this phase. Nothing has changed.
    PROBELINK_ERROR_ORDER = 2,
    // An object or a provider file is damaged, or has a probe that cannot be made to work.
    PROBELINK_ERROR_INPUT = 3,
    // A file cannot be read, understood or written.
    PROBELINK_ERROR_FILE = 4,
    // The linker failed, and has said why itself.
    PROBELINK_ERROR_LINKER = 5,
    // The link needs another run of the linker, which has said that it cannot run again.
    PROBELINK_ERROR_CANNOT_RUN_AGAIN = 6,
    // The linker's arguments ask for something that cannot be done.
    PROBELINK_ERROR_UNSUPPORTED = 7,
    // The linker's image or map does not account for every probe.
    PROBELINK_ERROR_UNACCOUNTED = 8,
    // The system has refused a thread, or the library has a bug.
    PROBELINK_ERROR_INTERNAL = 9,
} probelink_status;

// What a warning is about.
typedef enum probelink_warning {
    // `probelink check` would say this of the image.
    PROBELINK_WARNING_IMAGE = 0,
    // A provider has two signatures for a probe, or lacks a type symbol.
    PROBELINK_WARNING_PROVIDER = 1,
    // A function is left with pseudo-probe descriptors of two hashes.
    PROBELINK_WARNING_HASH_CONFLICT = 2,
    // A pseudo-probe record has no descriptor that names its function.
    PROBELINK_WARNING_MISSING_DESCRIPTOR = 3,
    // The image has probes that nothing describes, or lacks probes that its inputs have.
    PROBELINK_WARNING_UNTRACEABLE = 4,
} probelink_warning;

// What becomes of a piece.
typedef enum probelink_fate {
    // It needs space in the output.
    PROBELINK_FATE_KEPT = 0,
    // It shares the space of another piece.
    PROBELINK_FATE_FOLDED = 1,
    // Another copy won.
    PROBELINK_FATE_LOST = 2,
    // It is dead, or belongs to something that is.
    PROBELINK_FATE_DROPPED = 3,
} probelink_fate;

// A failure, with its message.
typedef struct probelink_error probelink_error;

// One link, by phase: add objects, select, say what is live, plan, give addresses, finish.
//
// If selecting, planning or finishing fails for another reason than a wrong argument or order, all that is left is to
// free the pass.
typedef struct probelink_pass probelink_pass;

// A repaired image, with what was done to it and what is still wrong.
typedef struct probelink_repair probelink_repair;

// One run of the host's linker. It is the library's, and lasts until the callback returns.
typedef struct probelink_run {
    // The arguments, without the linker's own name. A null pointer follows the last.
    const char *const *arguments;
    // How many there are.
    size_t argument_count;
    // Whether to hide the linker's messages, since the user sees them from another run.
    bool is_quiet;
    // True at first. The callback clears it if its linker must not be called again.
    bool can_run_again;
} probelink_run;

// A link, and the linker that does it.
typedef struct probelink_linker {
    // `sizeof(probelink_linker)`.
    size_t size;
    // One of `PROBELINK_DIALECT_*`.
    uint32_t dialect;
    // The linker's arguments, without its own name.
    const char *const *arguments;
    // How many there are.
    size_t argument_count;
    // Runs the linker, and returns its exit code. It is mostly called once.
    int (*run)(void *context, struct probelink_run *run);
    // Gives a variable that the linker reads, such as lld-link's `LIB`, or null. May be null, if it reads none.
    const char *(*variable)(void *context, const char *name);
    // Passed to both callbacks.
    void *context;
    // A directory in which to write the exact pseudo-probe streams. May be null.
    const char *profile_dir;
} probelink_linker;

// The options of the pass. Where a function takes them, null means the defaults.
typedef struct probelink_options {
    // `sizeof(probelink_options)`.
    size_t size;
    // `PROBELINK_OMIT_DOF` and the like, joined with `|`.
    uint64_t flags;
    // Gets each warning, whose message lasts until it returns. May be null.
    void (*warn)(void *context, enum probelink_warning kind, const char *message);
    // Passed to `warn`.
    void *context;
} probelink_options;

// A piece is what a linker keeps or drops whole: a function or variable in Mach-O, a section in ELF and COFF, or one
// entry of a pseudo-probe stream.
typedef struct probelink_piece_id {
    // Objects count from 0, in the order in which they were added.
    uint32_t object;
    // Pieces count from 0 in each object.
    uint32_t piece;
} probelink_piece_id;

// Bytes that need not end in NUL.
typedef struct probelink_bytes {
    // The first. It is null if there are none.
    const uint8_t *data;
    // How many there are.
    size_t size;
} probelink_bytes;

// A piece of an object.
typedef struct probelink_piece {
    // `sizeof(probelink_piece)`.
    size_t size;
    // A symbol that it defines, if any. One that other objects see is preferred.
    struct probelink_bytes symbol;
    // The name of its section.
    struct probelink_bytes section_name;
    // Where it starts in that section.
    uint64_t section_offset;
    // Its bytes, inside those that the host gave. Zero-filled pieces have none.
    struct probelink_bytes contents;
    // The space that it takes.
    uint64_t length;
    // Its alignment in bytes.
    uint64_t alignment;
    // Before the plan, only what COMDAT selection decided.
    enum probelink_fate fate;
} probelink_piece;

// What a plan holds.
typedef struct probelink_plan {
    // `sizeof(probelink_plan)`.
    size_t size;
    // The number of live sites.
    size_t site_count;
    // The number of sections to add.
    size_t section_count;
    // The pseudo-probe records of live code, in link order. In ELF and COFF they may have relocations.
    struct probelink_bytes records;
    // The pseudo-probe descriptors that they need, each once.
    struct probelink_bytes descriptors;
} probelink_plan;

// A live probe site. The host must not apply its relocation.
typedef struct probelink_site {
    // `sizeof(probelink_site)`.
    size_t size;
    // The piece that holds it.
    struct probelink_piece_id piece;
    // Where its instruction starts in the piece.
    uint64_t offset;
    // The DTrace symbol that it names.
    struct probelink_bytes symbol;
    // Once the pass has finished, the address of the instruction.
    uint64_t address;
    // Once the pass has finished, the bytes to write there.
    struct probelink_bytes patch;
} probelink_site;

// A section that the host must add to `__TEXT`: a DOF, or thunks, which must be within branch range of the sites.
typedef struct probelink_section {
    // `sizeof(probelink_section)`.
    size_t size;
    // Its name.
    const char *name;
    // Its Mach-O type and attributes.
    uint32_t flags;
    // The space that it takes.
    uint64_t length;
    // Its alignment in bytes.
    uint64_t alignment;
    // Once the pass has finished, its bytes.
    struct probelink_bytes contents;
} probelink_section;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The version of the library that is loaded, as `MAJOR.MINOR.PATCH`. The string is static.
const char *probelink_version(void);

// What the call that made `error` returned. Null is `PROBELINK_OK`.
enum probelink_status probelink_error_status(const struct probelink_error *error);

// The cause in UTF-8, with the file and member at fault. Null gives an empty string.
const char *probelink_error_message(const struct probelink_error *error);

// What a linker should exit with: its own code after `PROBELINK_ERROR_LINKER`, 0 for null, and else 1.
int probelink_error_exit_code(const struct probelink_error *error);

// Frees an error and its message.
void probelink_error_free(struct probelink_error *error);

// Makes the C header for the text of a provider file, as `dtrace -h` does. No preprocessor runs.
//
// Messages call the text `source_name`. The include guard is made from `header_name`. The caller frees `*header` with
// `probelink_string_free`.
enum probelink_status probelink_dtrace_header(const char *source_name,
                                              const char *source,
                                              size_t source_size,
                                              const char *header_name,
                                              char **header,
                                              struct probelink_error **error);

// Frees a string that the library gave to the caller, who must not have changed its length.
void probelink_string_free(char *string);

// Does a whole Mach-O, ELF or PE link, with working probes. On failure no new image is left behind.
//
// It starts no process, installs no signal handler, reads no environment variable and prints nothing. It works in a
// temporary directory beside the output, and on threads that have ended when it returns. Relative paths start at the
// current directory, which must not change meanwhile.
enum probelink_status probelink_link(const struct probelink_linker *linker,
                                     const struct probelink_options *options,
                                     struct probelink_error **error);

// Starts a pass with no objects. `options` is copied, and its `warn` is called only by `probelink_pass_plan`.
enum probelink_status probelink_pass_new(const struct probelink_options *options,
                                         struct probelink_pass **pass,
                                         struct probelink_error **error);

// Frees a pass, in any phase.
void probelink_pass_free(struct probelink_pass *pass);

// Adds the next Mach-O, ELF or COFF object in link order, and gives the number of its pieces.
//
// The bytes are not copied: they must stay, unchanged, until the pass is freed. Messages call the object `name`. One
// that is refused is not added.
enum probelink_status probelink_pass_add_object(struct probelink_pass *pass,
                                                const char *name,
                                                const uint8_t *bytes,
                                                size_t size,
                                                uint32_t *piece_count,
                                                struct probelink_error **error);

// Ends the adding of objects, and chooses one copy of each COMDAT.
//
// Everything else starts out live, except for a weak Mach-O definition that a strong or an earlier one beats.
enum probelink_status probelink_pass_select(struct probelink_pass *pass, struct probelink_error **error);

// Describes a piece, from selection on.
enum probelink_status probelink_pass_piece(const struct probelink_pass *pass,
                                           struct probelink_piece_id id,
                                           struct probelink_piece *piece,
                                           struct probelink_error **error);

// Says that a piece is `PROBELINK_LIVE`, `PROBELINK_DEAD` or `PROBELINK_FOLDED`, between selecting and planning.
//
// A COMDAT that lost, and a piece that follows another, such as a pseudo-probe record, take no notice.
enum probelink_status probelink_pass_set_liveness(struct probelink_pass *pass,
                                                  struct probelink_piece_id id,
                                                  uint32_t liveness,
                                                  struct probelink_error **error);

// Decides every fate and every size, before any address exists.
enum probelink_status probelink_pass_plan(struct probelink_pass *pass,
                                          struct probelink_plan *plan,
                                          struct probelink_error **error);

// Describes a live site, from the plan on.
enum probelink_status probelink_pass_site(const struct probelink_pass *pass,
                                          size_t index,
                                          struct probelink_site *site,
                                          struct probelink_error **error);

// Describes a section to add, from the plan on.
enum probelink_status probelink_pass_section(const struct probelink_pass *pass,
                                             size_t index,
                                             struct probelink_section *section,
                                             struct probelink_error **error);

// Gives a piece its address, between planning and finishing. Each piece with a live site needs one.
enum probelink_status probelink_pass_place_piece(struct probelink_pass *pass,
                                                 struct probelink_piece_id id,
                                                 uint64_t address,
                                                 struct probelink_error **error);

// Gives a section its address, between planning and finishing. Each needs one.
enum probelink_status probelink_pass_place_section(struct probelink_pass *pass,
                                                   size_t index,
                                                   uint64_t address,
                                                   struct probelink_error **error);

// Makes the patch of each site and the contents of each section.
enum probelink_status probelink_pass_finish(struct probelink_pass *pass, struct probelink_error **error);

// Repairs the SystemTap probes of a linked ELF image, as `probelink repair` does. It reads and writes no file.
//
// Messages call the image `name`. The caller frees `*repair` with `probelink_repair_free`.
enum probelink_status probelink_repair_new(const char *name,
                                           const uint8_t *image,
                                           size_t image_size,
                                           struct probelink_repair **repair,
                                           struct probelink_error **error);

// The bytes of the new image. It is null if the image needs no change, or `repair` is null.
const uint8_t *probelink_repair_image(const struct probelink_repair *repair);

// How many bytes `probelink_repair_image` gives. It is 0 if that is null.
size_t probelink_repair_image_size(const struct probelink_repair *repair);

// One line on something that was done, in UTF-8. It is null past the last.
const char *probelink_repair_change(const struct probelink_repair *repair, size_t index);

// One line on a fault that only a new link can cure, in UTF-8. It is null past the last.
const char *probelink_repair_fault(const struct probelink_repair *repair, size_t index);

// Frees a repair, with its image and its lines.
void probelink_repair_free(struct probelink_repair *repair);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* PROBELINK_H */
