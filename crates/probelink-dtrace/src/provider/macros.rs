//! What the branches of the header share: the names of the macros, and their empty forms.

use std::fmt::{self, Formatter};

use crate::names::display_name;
use crate::provider::model::{Probe, Provider};

pub(crate) const ENABLED: &str = "!defined(DTRACE_PROBES_DISABLED) || !DTRACE_PROBES_DISABLED";

pub(crate) fn macro_name(provider: &str, probe: &str) -> String {
    format!("{provider}_{}", display_name(probe).replace('-', "_")).to_ascii_uppercase()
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
