//! What the kernel demands of a well-formed DOF before it creates the probes. It tells a program of no failure.

use crate::dof::format::SIZE_LIMIT;
use crate::dof::read::{Dof, Provider};
use crate::names::{MAX_PROVIDER_NAME, RESERVED_PROVIDERS};
use crate::symbol::SiteKind;

impl Dof<'_> {
    /// The reasons for which the kernel would drop this DOF, a provider or a record.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        if self.load_size >= SIZE_LIMIT {
            problems.push(format!("its {} bytes reach the kernel's limit of {SIZE_LIMIT}", self.load_size));
        }
        if self.providers.is_empty() {
            problems.push("it has no provider".to_owned());
        }
        for provider in &self.providers {
            check_provider(provider, &mut problems);
        }
        problems
    }
}

fn check_provider(provider: &Provider, problems: &mut Vec<String>) {
    let name = String::from_utf8_lossy(provider.name);
    let well_formed = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    let rules = [
        (name.len() > MAX_PROVIDER_NAME, "has a name longer than 53 bytes"),
        (RESERVED_PROVIDERS.contains(&&*name), "has a name that the kernel reserves"),
        (!well_formed, "has a name with characters that the kernel refuses"),
        (!provider.attributes.levels_known(), "has a stability level above 7"),
    ];
    problems.extend(rules.iter().filter(|rule| rule.0).map(|rule| format!("provider {name} {}", rule.1)));
    for record in &provider.records {
        for kind in [SiteKind::Probe, SiteKind::IsEnabled] {
            if record.sites(kind).nth(1).is_none() {
                continue;
            }
            let mut sites: Vec<_> = record.sites(kind).collect();
            sites.sort_unstable();
            if sites.windows(2).any(|pair| pair[0] == pair[1]) {
                let [probe, function] = [record.probe, record.function].map(String::from_utf8_lossy);
                problems.push(format!("{name}:{probe} lists one {} site twice in {function}", kind.name()));
            }
        }
    }
}
