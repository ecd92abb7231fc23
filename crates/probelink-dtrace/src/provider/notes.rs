//! The ELF branch of the header, whose probes are SystemTap notes.
//!
//! A site is a `nop`. A note in `.note.stapsdt` has its address, that of `.stapsdt.base`, by which a tracer tells how
//! far the image has moved, and that of a semaphore, which a tracer counts up while it listens. Then come the provider,
//! the probe and the arguments, each as its size, negative if it is signed, an `@`, and an assembler operand.
//!
//! The branch needs no other header and names no type of the user's, so builds can edit it as they edit Apple's.

use std::fmt::{self, Formatter};

use crate::provider::macros::{
    ENABLED, argument_names, macro_name, semaphore_name, write_disabled, write_undefinitions,
};
use crate::provider::model::{Passing, Probe, Providers};
use crate::provider::prelude::prelude;

/// What tracers read of a probe.
pub(super) const MAX_ARGUMENTS: usize = 12;
/// What i386 can spare in any function, beside one for the address of the other arguments.
const SPARE_REGISTERS: usize = 4;

/// These systems' DTrace needs what only their own `dtrace -G` makes, and reads no notes.
const HAS_OWN_DTRACE: &str = "defined(__FreeBSD__) || defined(__NetBSD__) || defined(__sun)";
const OWN_DTRACE_WARNING: &str = "probelink makes no probes for the DTrace of this system; make this header with the \
    dtrace of the system, or compile with -DDTRACE_PROBES_DISABLED";

impl Passing {
    /// An expression of the type that a tracer sees.
    fn conversion(&self, value: &str) -> String {
        let traced = self.traced_type();
        match self {
            Self::Integer(_) | Self::Unknown => format!("probelink_sdt_integer({traced}, {value})"),
            Self::Pointer => format!("probelink_sdt_pointer({traced}, {value})"),
            Self::Boolean => format!("probelink_sdt_boolean({traced}, {value})"),
            Self::Float => format!("probelink_sdt_real({traced}, float, {value})"),
            Self::Double => format!("probelink_sdt_real({traced}, double, {value})"),
            Self::Record => format!("probelink_sdt_bits({traced}, {value})"),
        }
    }
}

fn write_probe(f: &mut Formatter<'_>, provider: &str, probe: &Probe) -> fmt::Result {
    let name = macro_name(provider, &probe.name);
    let semaphore = semaphore_name(provider, probe);
    writeln!(f, "#ifndef probelink_has_{semaphore}\n#define probelink_has_{semaphore} ~, probelink_sdt_address")?;
    writeln!(f, "probelink_sdt_semaphore({semaphore});\n#endif")?;

    writeln!(f, "#define\t{name}({}) \\\ndo {{ \\", argument_names(probe))?;
    let stack_operand = 2 * probe.parameters.len().min(MAX_ARGUMENTS);
    let mut fields = String::from("\"\"");
    let mut operands = Vec::new();
    let mut bulky = Vec::new();
    for (index, parameter) in probe.parameters.iter().enumerate().take(MAX_ARGUMENTS) {
        let traced = parameter.passing.traced_type();
        let value = parameter.passing.conversion(&format!("arg{index}"));
        writeln!(f, "\tprobelink_sdt_copy({traced}) probelink_{index} = {value}; \\")?;
        let blank = if index == 0 { "" } else { " " };
        let field = format!("\"{blank}\", {}, {}", 2 * index, 2 * index + 1);
        if traced.ends_with("long long") || index >= SPARE_REGISTERS {
            fields += &format!(" probelink_sdt_bulky_argument({field}, {stack_operand})");
            operands.push(format!("probelink_sdt_bulky_operand({traced}, probelink_{index}, {})", bulky.len()));
            bulky.push(format!("(long long)probelink_{index}"));
        } else {
            fields += &format!(" probelink_sdt_argument({field})");
            operands.push(format!("probelink_sdt_operand({traced}, probelink_{index})"));
        }
    }
    let mut operands = operands.join(", ");
    if !bulky.is_empty() {
        writeln!(f, "\tprobelink_sdt_stack({}) \\", bulky.join(", "))?;
        operands += " probelink_sdt_stack_operand";
    }
    for index in MAX_ARGUMENTS..probe.parameters.len() {
        writeln!(f, "\t(void)(arg{index}); \\")?;
    }
    writeln!(f, "\t__asm__ __volatile__(probelink_sdt_site(\"{provider}\", \"{}\", {fields}) \\", probe.name)?;
    writeln!(f, "\t\t: : {operands} : \"memory\"); \\\n}} while (0)")?;
    writeln!(f, "#define\t{name}_ENABLED() probelink_sdt_is_raised({semaphore})")
}

pub(super) fn write_branch(f: &mut Formatter<'_>, providers: &Providers) -> fmt::Result {
    // In a main file, as when a header is precompiled or checked alone, the pragma draws a warning.
    writeln!(f, "#if __INCLUDE_LEVEL__ > 0\n#pragma GCC system_header\n#endif")?;
    write_undefinitions(f, providers)?;
    writeln!(f, "\n#if ({ENABLED}) && ({HAS_OWN_DTRACE})\n#warning \"{OWN_DTRACE_WARNING}\"\n#endif")?;
    write!(f, "\n#if ({ENABLED}) && !({HAS_OWN_DTRACE})\n\n#ifndef probelink_sdt_site\n{}#endif\n\n", prelude())?;
    for (name, provider) in &providers.0 {
        for probe in provider.probes.values() {
            write_probe(f, name, probe)?;
        }
    }
    write!(f, "\n#else\n\n")?;
    for (name, provider) in &providers.0 {
        write_disabled(f, name, provider)?;
    }
    writeln!(f, "\n#endif /* {ENABLED} */")
}
