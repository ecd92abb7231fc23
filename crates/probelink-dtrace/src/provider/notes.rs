//! The ELF branch of the header, whose probes are SystemTap notes.
//!
//! A site is a `nop`. A note in `.note.stapsdt` has its address, that of `.stapsdt.base`, by which a tracer tells how
//! far the image has moved, and that of a semaphore, which a tracer counts up while it listens. Then come the provider,
//! the probe and the arguments, each as its size, negative if it is signed, an `@`, and an assembler operand.
//!
//! The branch includes no other header and names no type of the user's, so builds can edit it as they edit Apple's.

use std::fmt::{self, Formatter};

use crate::provider::macros::{ENABLED, argument_names, macro_name, write_disabled};
use crate::provider::model::{Passing, Probe, Providers};

/// What tracers read of a probe.
const MAX_ARGUMENTS: usize = 12;

/// The semaphores are weak, so no object has to define them. The relocations do nothing but keep what the note refers
/// to from `--gc-sections`. Small integers are promoted, since gdb does not know every name of a byte register.
const PRELUDE: &str = r#"#pragma GCC system_header
#ifndef probelink_note
#define probelink_note(provider, probe, arguments) \
	"990:\tnop\n" \
	".pushsection .note.stapsdt, \"?\", \"note\"\n" \
	".balign 4\n" \
	".4byte 8, 992f - 991f, 3\n" \
	".asciz \"stapsdt\"\n" \
	"991:\t.dc.a 990b, _.stapsdt.base, " provider "_" probe "_semaphore\n" \
	".asciz \"" provider "\", \"" probe "\", \"" arguments "\"\n" \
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
	".reloc 990b, BFD_RELOC_NONE, " provider "_" probe "_semaphore\n"
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define probelink_size(type) sizeof(type)
#else
#define probelink_size(type) sizeof(+(type)0)
#endif
#define probelink_integer(type, value) \
	"n"(((type)-1 < 1 ? 1 : -1) * (int)probelink_size(type)), "nor"(+(type)(value))
#define probelink_bits(type, value) \
	probelink_integer(type, __extension__({ \
		__typeof__(value) probelink_value = (value); \
		type probelink_start = 0; \
		__builtin_memcpy(&probelink_start, &probelink_value, \
			sizeof probelink_value < sizeof(type) ? sizeof probelink_value : sizeof(type)); \
		probelink_start; }))
#define probelink_semaphore __attribute__((__weak__, __used__, __visibility__("hidden"), __section__(".probes")))
#endif
"#;

impl Passing {
    fn operands(&self, value: &str) -> String {
        match self {
            Self::Integer(name) => format!("probelink_integer({name}, {value})"),
            Self::Boolean => format!("probelink_integer(unsigned char, !!({value}))"),
            Self::Float => format!("probelink_bits(unsigned, (float)({value}))"),
            Self::Double => format!("probelink_bits(unsigned long long, (double)({value}))"),
            Self::Record => format!("probelink_bits(unsigned long long, {value})"),
        }
    }
}

fn write_probe(f: &mut Formatter<'_>, provider: &str, probe: &Probe) -> fmt::Result {
    let name = macro_name(provider, &probe.name);
    let semaphore = format!("{provider}_{}_semaphore", probe.name);
    let mut fields = Vec::new();
    let mut operands = Vec::new();
    for (index, parameter) in probe.parameters.iter().enumerate().take(MAX_ARGUMENTS) {
        fields.push(format!("%n{}@%{}", 2 * index, 2 * index + 1));
        operands.push(parameter.passing.operands(&format!("arg{index}")));
    }
    writeln!(f, "probelink_semaphore volatile unsigned short {semaphore} = 0;")?;
    writeln!(f, "#define\t{name}({}) \\\ndo {{ \\", argument_names(probe))?;
    for index in MAX_ARGUMENTS..probe.parameters.len() {
        writeln!(f, "\t(void)(arg{index}); \\")?;
    }
    let note = format!("probelink_note(\"{provider}\", \"{}\", \"{}\")", probe.name, fields.join(" "));
    writeln!(f, "\t__asm__ __volatile__({note} \\\n\t\t: : {} : \"memory\"); \\\n}} while (0)", operands.join(", "))?;
    writeln!(f, "#define\t{name}_ENABLED() ((int)__builtin_expect({semaphore} != 0, 0))")
}

pub(super) fn write_branch(f: &mut Formatter<'_>, providers: &Providers) -> fmt::Result {
    write!(f, "{PRELUDE}\n#if {ENABLED}\n\n#ifdef\t__cplusplus\nextern \"C\" {{\n#endif\n\n")?;
    for (name, provider) in &providers.0 {
        for probe in provider.probes.values() {
            write_probe(f, name, probe)?;
        }
    }
    write!(f, "\n#ifdef\t__cplusplus\n}}\n#endif\n\n#else\n\n")?;
    for (name, provider) in &providers.0 {
        write_disabled(f, name, provider)?;
    }
    writeln!(f, "\n#endif /* {ENABLED} */")
}
