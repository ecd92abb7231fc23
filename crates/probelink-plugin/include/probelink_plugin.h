/* The function through which Apple's ld64 gets a DOF section. */
#ifndef PROBELINK_PLUGIN_H
#define PROBELINK_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Describes the sites of one provider.
 *
 * cpu_type        the cputype of the Mach-O header
 * type_names      the provider's stability and typedefs symbols
 * site_symbols    for each site, the probe or is-enabled symbol that it calls
 * site_functions  for each site, the symbol of the function around it
 * slot_offsets    out: for each site, where its 32-bit slot is in the DOF. The caller stores there the site's address
 *                 (plus 1 on x86 and in Thumb) less the address of the DOF
 * size            out: the size of the DOF
 *
 * Returns the DOF, which the caller must free(). On failure it prints why on stderr, writes to neither output and
 * returns NULL. It keeps no state and never unwinds.
 */
void *dtrace_ld_create_dof(int cpu_type, unsigned int type_count, const char *type_names[], unsigned int site_count,
                           const char *site_symbols[], const char *site_functions[], uint64_t slot_offsets[],
                           size_t *size);

#ifdef __cplusplus
}
#endif

#endif
