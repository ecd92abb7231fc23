//! What the user demands of every slice.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, anyhow};
use probelink::dtrace::display_name;
use probelink::dtrace::provider::{Providers, Signature, System};
use probelink_files::read_text;

use crate::check::arguments::{Arguments, Required};
use crate::check::inspect::Contents;
use crate::check::outcome::{FileType, Finding, Outcome, kinds};
use crate::dtrace::flags::Flags;
use crate::dtrace::reading::Reading;

/// A provider file, which the preprocessor may read differently for each system.
struct ProviderFile<'a> {
    path: &'a Path,
    on_apple: Result<Providers>,
    on_elf: Result<Providers>,
}

impl<'a> ProviderFile<'a> {
    fn read(arguments: &Arguments, path: &'a Path) -> Result<Self> {
        let mut flags = Flags { sources: vec![path.to_owned()], preprocess: arguments.preprocess, ..Flags::default() };
        for (flag, values) in [("-I", &arguments.include), ("-D", &arguments.define)] {
            flags.preprocessor_flags.extend(values.iter().flat_map(|value| [flag.into(), value.clone()]));
        }
        // The header of a Linux program may be SystemTap's.
        flags.is_lenient = true;
        let texts = [read_text(path)?];
        let read_for = |system| {
            let reading = Reading::of(&flags, &texts, system)?;
            if reading.providers.is_err() {
                io::stderr().write_all(&reading.messages)?;
            }
            let providers = reading.providers?;
            if providers.signatures().is_empty() {
                return Err(anyhow!("{}: it declares no probe, so there is nothing to require", path.display()));
            }
            Ok(providers)
        };
        match (read_for(System::Apple), read_for(System::Elf)) {
            (Err(error), Err(_)) => Err(error),
            (on_apple, on_elf) => Ok(Self { path, on_apple, on_elf }),
        }
    }
}

pub struct Requirements<'a> {
    arguments: &'a Arguments,
    provider_files: Vec<ProviderFile<'a>>,
}

impl<'a> Requirements<'a> {
    /// An error comes with its provider file.
    pub fn new(arguments: &'a Arguments) -> Result<Self, (&'a Path, anyhow::Error)> {
        let mut provider_files = Vec::new();
        for path in &arguments.provider {
            provider_files.push(ProviderFile::read(arguments, path).map_err(|error| (path.as_path(), error))?);
        }
        Ok(Self { arguments, provider_files })
    }

    pub fn apply(&self, contents: &Contents, outcome: &mut Outcome) {
        let lacks_pseudo_probes = self.arguments.require_pseudo_probes && !contents.has_pseudo_probes;
        if outcome.file_type == Some(FileType::DebugFile) {
            if lacks_pseudo_probes || !self.arguments.require.is_empty() || !self.provider_files.is_empty() {
                let message = "it is a file of debug information, which cannot show what is required; check its image";
                outcome.add(Finding::error(kinds::DEBUG_FILE, message.into()));
            }
            return;
        }
        let mut findings = Vec::from_iter(self.arguments.require.iter().filter_map(|own| unmet(own, contents)));
        for file in &self.provider_files {
            match if contents.system == System::Apple { &file.on_apple } else { &file.on_elf } {
                Ok(providers) => {
                    findings
                        .extend(providers.signatures().iter().flat_map(|own| differences(own, file.path, contents)));
                }
                Err(error) => {
                    findings.push(Finding::error(kinds::UNREADABLE, format!("{}: {error:#}", outcome.name())))
                }
            }
        }
        let may_hide_probes = outcome.counts.bitcode_objects > 0 && contents.system != System::Apple;
        for mut finding in findings {
            if may_hide_probes && [kinds::MISSING_PROVIDER, kinds::MISSING_PROBE].contains(&finding.kind) {
                finding.message += ", unless its bitcode has it; check the linked image";
            }
            outcome.add(finding);
        }
        if lacks_pseudo_probes {
            let compiler = if contents.system == System::Apple { " and clang 23 or later" } else { "" };
            let message = format!("it has no pseudo probes; compile with -fpseudo-probe-for-profiling{compiler}");
            outcome.add(Finding::error(kinds::NO_PSEUDO_PROBES, message));
        }
    }
}

/// A probe may be spelled with `__`, as in its provider file, or with `-`, as DTrace shows it.
fn unmet(required: &Required, contents: &Contents) -> Option<Finding> {
    let probes = contents.probes.get(&required.provider);
    let message = format!("it lacks the required {required}");
    match required.probe.as_deref().map(display_name) {
        None if probes.is_none() => Some(Finding::error(kinds::MISSING_PROVIDER, message)),
        Some(probe) if probes.is_none_or(|probes| !probes.contains_key(&probe)) => {
            Some(Finding::error(kinds::MISSING_PROBE, message).about(&required.provider, &probe))
        }
        _ => None,
    }
}

fn differences(declared: &Signature, source: &Path, contents: &Contents) -> Vec<Finding> {
    let finding = |kind, message| Finding::error(kind, message).about(declared.provider, declared.probe);
    let source = source.display();
    let Some(passed) = contents.probes.get(declared.provider).and_then(|probes| probes.get(declared.probe)) else {
        return vec![finding(kinds::MISSING_PROBE, format!("it lacks {declared}, which {source} declares"))];
    };
    if passed.is_empty() {
        let message = format!("it only asks whether {declared} is enabled, and never fires it");
        return vec![finding(kinds::MISSING_PROBE, message)];
    }
    let different = passed.iter().filter(|passed| !declared.matches(&passed.types, passed.keeper));
    let messages = different
        .map(|passed| format!("{source} declares {declared}, and a site passes ({})", passed.types.join(", ")));
    messages.map(|message| finding(kinds::DIFFERENT_ARGUMENTS, message)).collect()
}
