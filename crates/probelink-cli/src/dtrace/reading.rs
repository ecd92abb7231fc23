//! Provider files, through the preprocessor if that is asked for.

use anyhow::Result;
use probelink::dtrace::provider::{Branch, Providers, System};
use probelink_files::without_mark;

use crate::dtrace::flags::Flags;
use crate::dtrace::preprocess;
use crate::output::warn;

/// The provider files, as one system sees them.
pub struct Reading {
    pub providers: Result<Providers>,
    /// What the preprocessor said.
    pub messages: Vec<u8>,
}

impl Reading {
    pub fn of(flags: &Flags, texts: &[Vec<u8>], system: System) -> Result<Self> {
        let mut whole = String::new();
        let mut messages = Vec::new();
        for (source, text) in flags.sources.iter().zip(texts) {
            let mut text = text.clone();
            if flags.preprocess {
                let run = preprocess::run(flags, system, source, &text)?;
                messages.extend(run.messages);
                match run.text {
                    Ok(preprocessed) => text = preprocessed,
                    Err(error) => return Ok(Self { providers: Err(error), messages }),
                }
            }
            if !whole.is_empty() {
                whole += &format!("\n# 1 {:?}\n", source.to_string_lossy());
            }
            whole += &String::from_utf8_lossy(without_mark(&text));
        }
        let name = flags.sources[0].to_string_lossy();
        let mut providers = Providers::parse(&name, &whole);
        if providers.is_err()
            && system == System::Elf
            && flags.is_lenient
            && let Ok(lenient) = Providers::parse_as_systemtap(&name, &whole)
            && !lenient.is_empty()
        {
            providers = Ok(lenient);
        }
        Ok(Self { providers: providers.map_err(Into::into), messages })
    }

    pub fn is_useful(&self) -> bool {
        self.providers.as_ref().is_ok_and(|providers| !providers.is_empty())
    }

    /// With `-C`, a file may suit one system and not the other, whose builds then stop at the header.
    pub fn branch(&self, system: &str) -> Branch<'_> {
        match &self.providers {
            Ok(providers) => Branch::Providers(providers),
            Err(error) => {
                warn(format_args!("the header will not compile for {system}: {error:#}"));
                Branch::Refused(format!("{error:#}"))
            }
        }
    }
}
