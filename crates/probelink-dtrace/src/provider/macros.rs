//! What the branches of the header share: the names of the macros, and their empty forms.

use std::fmt::{self, Formatter};

use crate::names::display_name;
use crate::provider::model::{Probe, Provider, Providers};

pub(crate) const ENABLED: &str = "!defined(DTRACE_PROBES_DISABLED) || !DTRACE_PROBES_DISABLED";

pub(crate) fn macro_name(provider: &str, probe: &str) -> String {
    format!("{provider}_{}", display_name(probe).replace('-', "_")).to_ascii_uppercase()
}

pub(crate) fn semaphore_name(provider: &str, probe: &Probe) -> String {
    format!("{provider}_{}_semaphore", probe.name)
}

pub(crate) fn argument_names(probe: &Probe) -> String {
    (0..probe.parameters.len()).map(|index| format!("arg{index}")).collect::<Vec<_>>().join(", ")
}

pub(crate) fn write_disabled(f: &mut Formatter<'_>, name: &str, provider: &Provider) -> fmt::Result {
    for probe in provider.probes.values() {
        let macro_name = macro_name(name, &probe.name);
        writeln!(f, "#define\t{macro_name}({}) \\\ndo {{ \\\n\t}} while (0)", argument_names(probe))?;
        writeln!(f, "#define\t{macro_name}_ENABLED() (0)")?;
    }
    Ok(())
}

/// Another header may have the same probes.
pub(crate) fn write_undefinitions(f: &mut Formatter<'_>, providers: &Providers) -> fmt::Result {
    for (name, provider) in &providers.0 {
        for probe in provider.probes.values() {
            writeln!(f, "#undef\t{0}\n#undef\t{0}_ENABLED", macro_name(name, &probe.name))?;
        }
    }
    Ok(())
}

/// For a target that has no probes. The arguments are not evaluated, and yet count as used.
pub(crate) fn write_inert(f: &mut Formatter<'_>, providers: &Providers) -> fmt::Result {
    write_undefinitions(f, providers)?;
    writeln!(f, "\n#if {ENABLED}\n")?;
    for (name, provider) in &providers.0 {
        for probe in provider.probes.values() {
            let macro_name = macro_name(name, &probe.name);
            let uses: String = (0..probe.parameters.len()).map(|index| format!("(void)(arg{index}); ")).collect();
            writeln!(f, "#define\t{macro_name}({}) \\\ndo {{ if (0) {{ {uses}}} }} while (0)", argument_names(probe))?;
            writeln!(f, "#define\t{macro_name}_ENABLED() (0)")?;
        }
    }
    writeln!(f, "\n#else\n")?;
    for (name, provider) in &providers.0 {
        write_disabled(f, name, provider)?;
    }
    writeln!(f, "\n#endif /* {ENABLED} */")
}
