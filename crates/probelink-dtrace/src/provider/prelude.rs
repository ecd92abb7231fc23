//! The C that the ELF branch of every header starts with.
//!
//! It is a system header to the compiler, so it may use extensions whatever warnings a build asks for. Builds run sed
//! over the header, and one puts `const` before each `void *`, so that is never spelled here.

/// The parts, in order.
pub(super) const PRELUDE: [&str; 5] = [CONSTRAINTS, SYSTEMTAP, SITE, CONVERSIONS, SEMAPHORES];

/// Where the compiler may put an argument.
///
/// A constant or a register is what every tracer reads. If memory were allowed, gcc would name the variable itself. An
/// operand names only one register, so on a 32-bit processor a bulky argument is read from a copy on the stack.
///
/// `STAP_SDT_ARG_CONSTRAINT` counts where a probe is fired, unless it is the default that `sys/sdt.h` gives it. Pasting
/// its value onto `probelink_sdt_unset_` tells: only then does that give a list, whose second item is chosen.
const CONSTRAINTS: &str = r#"#define probelink_sdt_unset_STAP_SDT_ARG_CONSTRAINT ~, probelink_sdt_ours
#if defined(_SYS_SDT_H) || !defined(STAP_SDT_ARG_CONSTRAINT)
#if defined(__powerpc__)
#define probelink_sdt_unset_nZr ~, probelink_sdt_ours
#elif defined(__arm__)
#define probelink_sdt_unset_g ~, probelink_sdt_ours
#else
#define probelink_sdt_unset_nor ~, probelink_sdt_ours
#endif
#endif
#define probelink_sdt_ours(ours, users) ours
#define probelink_sdt_users(ours, users) #users
#define probelink_sdt_second_of(first, second, ...) second
#define probelink_sdt_second(...) probelink_sdt_second_of(__VA_ARGS__)
#define probelink_sdt_choose(ours, users) \
	probelink_sdt_second(probelink_sdt_unset_##users, probelink_sdt_users, ~)(ours, users)
#define probelink_sdt_constraint(ours, users) probelink_sdt_choose(ours, users)
#define probelink_sdt_size(type) "n"(((type)-1 < 1 ? 1 : -1) * (int)sizeof(type))
#define probelink_sdt_operand(type, copy) \
	probelink_sdt_size(type), probelink_sdt_constraint("nr", STAP_SDT_ARG_CONSTRAINT)(copy)
#if __SIZEOF_LONG__ < 8
#define probelink_sdt_bulky_operand(type, copy) \
	probelink_sdt_size(type), probelink_sdt_constraint("o", STAP_SDT_ARG_CONSTRAINT)(copy)
#else
#define probelink_sdt_bulky_operand probelink_sdt_operand
#endif
"#;

/// SystemTap's generated header brings `DTRACE_PROBEn` along, and has those macros name the probe's semaphore. Here they
/// refer weakly to one that no header of ours has defined, so a probe that has none still links. That way will not do for
/// ours: clang would bind it to this file's copy, even if another prevails.
const SYSTEMTAP: &str = r#"#if defined(__linux__) && defined(__has_include)
#if __has_include(<sys/sdt.h>)
#ifdef __cplusplus
extern "C++" {
#endif
#include <sys/sdt.h>
#ifdef __cplusplus
}
#endif
#endif
#endif
#define probelink_sdt_weak_address(name) \
	".ifndef .Lprobelink_seen_" name "\n" \
	".set .Lprobelink_seen_" name ", 1\n" \
	".weakref probelink_weak_" name ", " name "\n" \
	".endif\n" \
	".dc.a probelink_weak_" name "\n"
#define probelink_sdt_address(name) ".dc.a " name "\n"
#ifdef _SDT_SEMAPHORE
#undef _SDT_SEMAPHORE
#define _SDT_SEMAPHORE(provider, probe) probelink_sdt_second( \
	probelink_has_##provider##_##probe##_semaphore, probelink_sdt_weak_address, ~)(#provider "_" #probe "_semaphore")
#endif
"#;

/// A site and its note.
///
/// The relocations change no byte. Two keep what the note refers to from `--gc-sections`. The third refers to the note
/// itself, so that no two sites look alike to `--icf`. Where a relocation has no addend, that takes a symbol.
///
/// PowerPC marks a constant with `i`, since a bare number is a register. libbpf knows ARM's r11 and r12 only by the names
/// that gcc uses. gdb does not know every name of a byte register of x86, so a small integer is widened there.
const SITE: &str = r#"#if defined(__s390__)
#define probelink_sdt_nop "nop 0"
#else
#define probelink_sdt_nop "nop"
#endif
#if defined(__i386__) || defined(__arm__) || defined(__mips__)
#define probelink_sdt_label "probelink.note.%="
#else
#define probelink_sdt_label ".Lprobelink_note_%="
#endif
#define probelink_sdt_site(provider, probe, arguments) \
	"990:\t" probelink_sdt_nop "\n" \
	".pushsection .note.stapsdt, \"?\", \"note\"\n" \
	".balign 4\n" \
	".4byte 8, 992f - 991f, 3\n" \
	".asciz \"stapsdt\"\n" \
	probelink_sdt_label ":\n" \
	"991:\t.dc.a 990b, _.stapsdt.base, " provider "_" probe "_semaphore\n" \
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
	".endif\n" \
	".reloc 990b, BFD_RELOC_NONE, _.stapsdt.base\n" \
	".reloc 990b, BFD_RELOC_NONE, " provider "_" probe "_semaphore\n" \
	".reloc 990b, BFD_RELOC_NONE, " probelink_sdt_label "\n"
#if defined(__powerpc__)
#define probelink_sdt_argument(blank, size, value) ".ascii \"" blank "%n" #size "@%I" #value "%" #value "\"\n"
#elif defined(__arm__) && defined(__clang__)
#define probelink_sdt_rename(value, from, to) ".ifc \"%" #value "\",\"" from "\"\n.ascii \"" to "\"\n.else\n"
#define probelink_sdt_argument(blank, size, value) \
	".ascii \"" blank "%n" #size "@\"\n" \
	probelink_sdt_rename(value, "r11", "fp") probelink_sdt_rename(value, "[r11]", "[fp]") \
	probelink_sdt_rename(value, "r12", "ip") probelink_sdt_rename(value, "[r12]", "[ip]") \
	".ascii \"%" #value "\"\n.endif\n.endif\n.endif\n.endif\n"
#else
#define probelink_sdt_argument(blank, size, value) ".ascii \"" blank "%n" #size "@%" #value "\"\n"
#endif
#if defined(__i386__) || defined(__x86_64__)
#define probelink_sdt_copy(type) __typeof__(+(type)0)
#else
#define probelink_sdt_copy(type) type
#endif
"#;

/// Any value becomes an integer of the declared type, with no warning: a pointer through an integer of its own size, an
/// object of C++ through its own conversion to `via`, and any other struct as its first bytes.
///
/// The comma makes a plain value of an array, a bit-field or a call. Type classes 5, 12 and 13 are pointers, structs and
/// unions.
const CONVERSIONS: &str = r#"#define probelink_sdt_value(value) ((void)0, (value))
#define probelink_sdt_bytes(type, object) __extension__({ \
	type probelink_start = 0; \
	__builtin_memcpy(&probelink_start, (void const *)&(object), \
		sizeof(object) < sizeof(type) ? sizeof(object) : sizeof(type)); \
	probelink_start; })
#define probelink_sdt_bits(type, value) __extension__({ \
	__typeof__(value) probelink_given = (value); \
	probelink_sdt_bytes(type, probelink_given); })
#define probelink_sdt_real(type, real, value) probelink_sdt_bits(type, (real)probelink_sdt_value(value))
#define probelink_sdt_pointer(type, value) probelink_sdt_convert(type, void const volatile *, value)
#define probelink_sdt_integer(type, value) probelink_sdt_convert(type, type, value)
#ifdef __cplusplus
extern "C++" {
template <bool is_object, class Type> struct probelink_sdt_result { typedef Type if_scalar; };
template <class Type> struct probelink_sdt_result<true, Type> { typedef Type if_object; };
template <class Value, class Type>
struct probelink_sdt_kind : probelink_sdt_result<__is_class(Value) || __is_union(Value), Type> {};
template <class Type, class Via> struct __attribute__((__visibility__("hidden"))) probelink_sdt_to {
	static Type from(Via value) { return (Type)value; }
	template <class Target> static Type from(Target *pointer) { return (Type)(unsigned long)pointer; }
	template <class Value> static typename probelink_sdt_kind<Value, Type>::if_scalar from(Value value) {
		return (Type)(long long)value;
	}
	template <class Object> static typename probelink_sdt_kind<Object, Type>::if_object from(const Object &object) {
		return convert(const_cast<Object &>(object), 0);
	}
	template <class Object> static Type convert(Object &object, char (*)[sizeof(static_cast<Via>(object))]) {
		return (Type)static_cast<Via>(object);
	}
	template <class Object> static Type convert(Object &object, ...) { return probelink_sdt_bytes(Type, object); }
};
}
#define probelink_sdt_convert(type, via, value) probelink_sdt_to<type, via>::from(value)
#define probelink_sdt_boolean(type, value) static_cast<bool>(value)
#else
#define probelink_sdt_is(kind) (__builtin_classify_type(probelink_given) == kind)
#define probelink_sdt_convert(type, via, value) __extension__({ \
	__typeof__(probelink_sdt_value(value)) probelink_given = (value); \
	(type)(__typeof__(__builtin_choose_expr(probelink_sdt_is(5), 0ul, (type)0)))__builtin_choose_expr( \
		probelink_sdt_is(12) || probelink_sdt_is(13), probelink_sdt_bytes(type, probelink_given), probelink_given); })
#define probelink_sdt_boolean(type, value) !!probelink_sdt_value(value)
#endif
"#;

/// Semaphores are weak, so no object has to define them and any may. They have the type that SystemTap gives them, so a
/// program can declare one again. In C the definition is tentative, so the same file can define it too.
const SEMAPHORES: &str = r#"#define probelink_sdt_attributes __attribute__((__weak__, __used__, __visibility__("hidden"), __section__(".probes")))
#ifdef __cplusplus
#define probelink_sdt_semaphore(name) unsigned short name __asm__(#name) probelink_sdt_attributes
#else
#define probelink_sdt_semaphore(name) unsigned short name probelink_sdt_attributes
#endif
#define probelink_sdt_is_raised(name) ((int)__builtin_expect(*(volatile unsigned short *)&name != 0, 0))
"#;
