//! The C that the ELF branch of every header starts with.
//!
//! It is a system header to the compiler, so it may use extensions whatever warnings a build asks for. Builds run sed
//! over the header, and one puts `const` before each `void *`, so that is never spelled here.

use crate::provider::site::SITE;

/// The whole of it.
pub(super) fn prelude() -> String {
    [CONSTRAINTS, SYSTEMTAP, &SITE.concat(), CONVERSIONS, SEMAPHORES].concat()
}

/// Where the compiler may put an argument.
///
/// A constant or a register is what every tracer reads. If memory were allowed, gcc would name the variable itself. An
/// operand names only one register, so on a 32-bit processor a bulky argument is read from a copy on the stack. On i386 those
/// copies are one array whose address is in a register, since an operand in memory may come out in Intel's syntax. AVR has too
/// few registers for any argument, and some of clang's processors do not know the constraint `o`.
///
/// `STAP_SDT_ARG_CONSTRAINT` counts where a probe is fired. But each version of `sys/sdt.h` gives it a default of its own. So
/// unless it was defined before that file came, it counts only with a value that is too narrow for a default. Pasting the
/// value onto `probelink_sdt_chosen_` tells: only then does that give a list, whose second item is taken.
const CONSTRAINTS: &str = r#"#define probelink_sdt_ours(ours, users) ours
#define probelink_sdt_users(ours, users) #users
#define probelink_sdt_second_of(first, second, ...) second
#define probelink_sdt_second(...) probelink_sdt_second_of(__VA_ARGS__)
#if defined(STAP_SDT_ARG_CONSTRAINT) && !defined(_SYS_SDT_H)
#define probelink_sdt_chosen_STAP_SDT_ARG_CONSTRAINT ~, probelink_sdt_ours
#define probelink_sdt_otherwise probelink_sdt_users
#else
#define probelink_sdt_chosen_r ~, probelink_sdt_users
#define probelink_sdt_chosen_nr ~, probelink_sdt_users
#define probelink_sdt_chosen_rn ~, probelink_sdt_users
#define probelink_sdt_chosen_ir ~, probelink_sdt_users
#define probelink_sdt_chosen_ri ~, probelink_sdt_users
#define probelink_sdt_chosen_m ~, probelink_sdt_users
#define probelink_sdt_chosen_o ~, probelink_sdt_users
#define probelink_sdt_otherwise probelink_sdt_ours
#endif
#define probelink_sdt_choose(ours, users) \
	probelink_sdt_second(probelink_sdt_chosen_##users, probelink_sdt_otherwise, ~)(ours, users)
#define probelink_sdt_constraint(ours, users) probelink_sdt_choose(ours, users)
#define probelink_sdt_size(type) "n"(((type)-1 < 1 ? 1 : -1) * (int)sizeof(type))
#if defined(__AVR__)
#define probelink_sdt_anywhere "no"
#else
#define probelink_sdt_anywhere "nr"
#endif
#if defined(__loongarch__) || defined(__m68k__) || defined(__MSP430__)
#define probelink_sdt_memory "m"
#elif defined(__lanai__) || defined(__xcore__)
#define probelink_sdt_memory "nr"
#else
#define probelink_sdt_memory "o"
#endif
#define probelink_sdt_operand(type, copy) \
	probelink_sdt_size(type), probelink_sdt_constraint(probelink_sdt_anywhere, STAP_SDT_ARG_CONSTRAINT)(copy)
#if defined(__i386__)
#define probelink_sdt_bulky_operand(type, copy, slot) probelink_sdt_size(type), "n"(8 * slot)
#define probelink_sdt_stack(...) long long probelink_stack[] = {__VA_ARGS__};
#define probelink_sdt_stack_operand , "r"(&probelink_stack[0])
#else
#if __SIZEOF_LONG__ < 8 && !defined(__x86_64__)
#define probelink_sdt_bulky_operand(type, copy, slot) \
	probelink_sdt_size(type), probelink_sdt_constraint(probelink_sdt_memory, STAP_SDT_ARG_CONSTRAINT)(copy)
#else
#define probelink_sdt_bulky_operand(type, copy, slot) probelink_sdt_operand(type, copy)
#endif
#define probelink_sdt_stack(...)
#define probelink_sdt_stack_operand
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
#if __SIZEOF_POINTER__ == 8
#define probelink_sdt_word ".8byte "
#else
#define probelink_sdt_word ".4byte "
#endif
#define probelink_sdt_weak_address(name) \
	".ifndef .Lprobelink_seen_" name "\n" \
	".set .Lprobelink_seen_" name ", 1\n" \
	".weakref probelink_weak_" name ", " name "\n" \
	".endif\n" \
	probelink_sdt_word "probelink_weak_" name "\n"
#define probelink_sdt_address(name) probelink_sdt_word name "\n"
#ifdef _SDT_SEMAPHORE
#undef _SDT_SEMAPHORE
#define _SDT_SEMAPHORE(provider, probe) probelink_sdt_second( \
	probelink_has_##provider##_##probe##_semaphore, probelink_sdt_weak_address, ~)(#provider "_" #probe "_semaphore")
#endif
"#;

/// Any value becomes an integer of the declared type, with no warning: a pointer through an integer of its own size, an
/// object of C++ through its own conversion to `via`, and any other struct as its first bytes.
///
/// The comma makes a plain value of an array, a bit-field or a call. Type classes 5, 12 and 13 are pointers, structs and
/// unions. `__typeof__` would evaluate a pointer to an array of variable length once more, so C has `__auto_type` if it can.
const CONVERSIONS: &str = r#"#define probelink_sdt_value(value) ((void)0, (value))
#if !defined(__cplusplus) && (defined(__clang__) || __GNUC__ >= 5)
#define probelink_sdt_type(value) __auto_type
#else
#define probelink_sdt_type(value) __typeof__(value)
#endif
#define probelink_sdt_bytes(type, object) __extension__({ \
	type probelink_start = 0; \
	__builtin_memcpy(&probelink_start, (void const *)&(object), \
		sizeof(object) < sizeof(type) ? sizeof(object) : sizeof(type)); \
	probelink_start; })
#define probelink_sdt_bits(type, value) __extension__({ \
	probelink_sdt_type(value) probelink_given = (value); \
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
	probelink_sdt_type(probelink_sdt_value(value)) probelink_given = probelink_sdt_value(value); \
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
