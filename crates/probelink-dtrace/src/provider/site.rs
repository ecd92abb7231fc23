//! The assembly of a site and its note, as part of the [prelude](crate::provider::prelude).

/// The parts, in order.
pub(super) const SITE: [&str; 4] = [NO_OP, NOTE_SECTION, NOTE, ARGUMENTS];

/// On x86-64 a long no-op follows the one that the note names. A new libbpf attaches to that one, which a new kernel then
/// turns into a call in place of a trap. These are the only bytes that both take.
const NO_OP: &str = r#"#if defined(__x86_64__)
#define probelink_sdt_nop ".byte 0x90, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0"
#elif defined(__s390__) || defined(__ia64__)
#define probelink_sdt_nop "nop 0"
#else
#define probelink_sdt_nop "nop"
#endif
"#;

/// Opens the section of a site's note, so that the note lives and dies with its function.
///
/// To GNU ld a note that is in no section group keeps its code alive. So it joins its function's group (`?`), and if there is
/// none it gets a group of its own. That also has an *anchor*, a byte of `.bss`, which a relocation of the code keeps alive.
/// The relocation changes no byte. It makes each site look different to `--icf`, and it does not refer to the note, which a
/// script or objcopy can therefore discard.
///
/// GNU as can tell whether the function has a group: a label with `?` is then elsewhere than one without, which only `.eqv`
/// may compare. clang cannot. In C, no function has a group that a linker may discard.
/// In C++, clang's note is tied to the site by link order (`o`) instead. That is a last resort, since GNU `ld -r` joins such
/// notes. A toolchain that lacks `.reloc` gets the section of `sys/sdt.h`.
const NOTE_SECTION: &str = r#"#define probelink_sdt_open(flags, more) ".pushsection .note.stapsdt, \"" flags "\", \"note\"" more "\n"
#define probelink_sdt_in_bss(flags, more, text) ".pushsection .bss, \"aw" flags "\", \"nobits\"" more "\n" text "\n.popsection\n"
#define probelink_sdt_anchor(flags, more, semaphore) \
	probelink_sdt_in_bss(flags, more, ".Lprobelink_anchor_%=: .space 1") \
	".reloc .Lprobelink_site_%=, BFD_RELOC_NONE, .Lprobelink_anchor_%=\n" \
	".reloc .Lprobelink_site_%=, BFD_RELOC_NONE, " semaphore "\n"
#define probelink_sdt_own_group(semaphore) \
	probelink_sdt_anchor("G", ", probelink.site.%=", semaphore) probelink_sdt_open("G", ", probelink.site.%=")
#if !(defined(__x86_64__) || defined(__i386__) || defined(__aarch64__) || defined(__arm__) || defined(__powerpc__) || \
	defined(__riscv) || defined(__s390__) || defined(__mips__) || defined(__sparc__) || defined(__loongarch__))
#define probelink_sdt_section(semaphore) probelink_sdt_open("?", "")
#elif !defined(__clang__)
#define probelink_sdt_section(semaphore) \
	".eqv .Lprobelink_has_no_group_%=, .Lprobelink_beside_%= == .Lprobelink_plain_%=\n" \
	probelink_sdt_in_bss("?", "", ".Lprobelink_beside_%=:") probelink_sdt_in_bss("", "", ".Lprobelink_plain_%=:") \
	".if .gasversion. < 22600\n" probelink_sdt_open("?", "") \
	".elseif .Lprobelink_has_no_group_%=\n" probelink_sdt_own_group(semaphore) \
	".else\n" probelink_sdt_anchor("?", "", semaphore) probelink_sdt_open("?", "") \
	".endif\n"
#elif __clang_major__ < 13
#define probelink_sdt_section(semaphore) probelink_sdt_open("?", "")
#elif !defined(__cplusplus)
#define probelink_sdt_section(semaphore) probelink_sdt_own_group(semaphore)
#else
#define probelink_sdt_section(semaphore) \
	probelink_sdt_anchor("?", ", unique, %=", semaphore) probelink_sdt_open("o?", ", .Lprobelink_site_%=")
#endif
"#;

/// A site, its note, and `.stapsdt.base`.
const NOTE: &str = r#"#define probelink_sdt_site(provider, probe, arguments) \
	".Lprobelink_site_%=:\t" probelink_sdt_nop "\n" \
	probelink_sdt_section(provider "_" probe "_semaphore") \
	".balign 4\n" \
	".4byte 8, 992f - 991f, 3\n" \
	".asciz \"stapsdt\"\n" \
	"991:\t" probelink_sdt_word ".Lprobelink_site_%=, _.stapsdt.base, " provider "_" probe "_semaphore\n" \
	".asciz \"" provider "\", \"" probe "\"\n" \
	arguments \
	".byte 0\n" \
	"992:\t.balign 4\n" \
	".popsection\n" \
	".ifndef _.stapsdt.base\n" \
	".pushsection .stapsdt.base, \"aG\", \"progbits\", .stapsdt.base, comdat\n" \
	".weak _.stapsdt.base\n" \
	".hidden _.stapsdt.base\n" \
	"_.stapsdt.base:\t.space 1\n" \
	".size _.stapsdt.base, 1\n" \
	".popsection\n" \
	".endif\n"
"#;

/// The text of an argument. `size`, `value` and `stack` are the numbers of operands.
///
/// Tracers read only AT&T's syntax for x86, so under `-masm=intel` a constant gets its `$` (36) and a register its `%` (37)
/// here. Only a register is spelled differently for two sizes. gdb does not know every name of a byte register, so a small
/// integer is widened.
///
/// PowerPC marks a constant with `i`, since a bare number is a register. libbpf knows ARM's r11 and r12 only by the names
/// that gcc uses.
const ARGUMENTS: &str = r#"#define probelink_sdt_text(text) ".ascii \"" text "\"\n"
#if defined(__i386__) || defined(__x86_64__)
#define probelink_sdt_spell(value) \
	"{|.ifc \"%w" #value "\",\"%k" #value "\"\n.byte 36\n.else\n.byte 37\n.endif\n}" probelink_sdt_text("%" #value)
#elif defined(__powerpc__)
#define probelink_sdt_spell(value) probelink_sdt_text("%I" #value "%" #value)
#elif defined(__arm__) && defined(__clang__)
#define probelink_sdt_rename(value, from, to) ".ifc \"%" #value "\",\"" from "\"\n" probelink_sdt_text(to) ".else\n"
#define probelink_sdt_spell(value) \
	probelink_sdt_rename(value, "r11", "fp") probelink_sdt_rename(value, "[r11]", "[fp]") \
	probelink_sdt_rename(value, "r12", "ip") probelink_sdt_rename(value, "[r12]", "[ip]") \
	probelink_sdt_text("%" #value) ".endif\n.endif\n.endif\n.endif\n"
#else
#define probelink_sdt_spell(value) probelink_sdt_text("%" #value)
#endif
#define probelink_sdt_argument(blank, size, value) probelink_sdt_text(blank "%n" #size "@") probelink_sdt_spell(value)
#if defined(__i386__)
#define probelink_sdt_bulky_argument(blank, size, value, stack) \
	probelink_sdt_text(blank "%n" #size "@%c" #value "(") probelink_sdt_spell(stack) probelink_sdt_text(")")
#else
#define probelink_sdt_bulky_argument(blank, size, value, stack) probelink_sdt_argument(blank, size, value)
#endif
#if defined(__i386__) || defined(__x86_64__)
#define probelink_sdt_copy(type) __typeof__(+(type)0)
#else
#define probelink_sdt_copy(type) type
#endif
"#;
