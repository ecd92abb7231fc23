//! A declared probe, and whether a site in a file is one of it.

use std::fmt;

use foldhash::HashSet;

use crate::builtin;
use crate::ctype::{BaseType, CType, DataModel, TagKind};
use crate::provider::model::{Parameter, Passing, Providers};
use crate::provider::notes::MAX_ARGUMENTS;

/// What keeps the types of a site's arguments, and so how much is left of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Keeper {
    /// A symbol of a Mach-O object, with the types as they were declared.
    Symbol,
    /// A DOF, with the types as the linker [respells](CType) them.
    Dof(DataModel),
    /// A SystemTap note, with sizes and signs, spelled as `int32_t` is.
    Note(DataModel),
}

/// A probe as its provider file declares it. It displays as `provider:probe(types)`.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Signature<'p> {
    /// The provider.
    pub provider: &'p str,
    /// The probe's [display name](crate::display_name).
    pub probe: &'p str,
    parameters: &'p [Parameter],
}

impl Providers {
    /// Each declared probe.
    pub fn signatures(&self) -> Vec<Signature<'_>> {
        let mut signatures = Vec::new();
        for (name, provider) in &self.0 {
            for (probe, declared) in &provider.probes {
                signatures.push(Signature { provider: name, probe, parameters: &declared.parameters });
            }
        }
        signatures
    }
}

impl Signature<'_> {
    /// Whether a site with these argument types passes what is declared, as far as `keeper` tells.
    pub fn matches(&self, arguments: &[String], keeper: Keeper) -> bool {
        let arguments = if arguments == ["void"] { &[] } else { arguments };
        let kept = if matches!(keeper, Keeper::Note(_)) { MAX_ARGUMENTS } else { usize::MAX };
        let is_same = |(parameter, found): (&Parameter, &String)| match keeper {
            Keeper::Symbol => CType::parse(found).is_ok_and(|found| found.to_string() == parameter.encoded.to_string()),
            Keeper::Dof(model) => in_dof(&parameter.encoded, model).is_ok_and(|wanted| wanted.to_string() == *found),
            Keeper::Note(model) => fits_note(parameter, found, model),
        };
        arguments.len() == self.parameters.len().min(kept) && self.parameters.iter().zip(arguments).all(is_same)
    }
}

impl fmt::Display for Signature<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let types: Vec<String> = self.parameters.iter().map(|parameter| parameter.encoded.to_string()).collect();
        write!(f, "{}:{}({})", self.provider, self.probe, types.join(", "))
    }
}

fn in_dof(declared: &CType, model: DataModel) -> Result<CType, crate::error::Error> {
    let mut typedefs = HashSet::default();
    if let BaseType::Typedef(name) = &declared.base
        && !builtin::is_typedef(name)
    {
        typedefs.insert(name.clone());
    }
    CType::respell(&declared.to_string(), &typedefs, model)
}

fn bits_of(integer: &str, model: DataModel) -> u32 {
    match integer {
        _ if integer.contains("char") => 8,
        _ if integer.contains("short") => 16,
        _ if integer.contains("long long") => 64,
        _ if integer.contains("long") && model == DataModel::Lp64 => 64,
        _ => 32,
    }
}

fn fits_note(parameter: &Parameter, found: &str, model: DataModel) -> bool {
    let traced = parameter.passing.traced_type();
    let bits = bits_of(traced, model);
    let [signed, unsigned] = ["int", "uint"].map(|name| found == format!("{name}{bits}_t"));
    let is_enum = matches!(parameter.encoded.base, BaseType::Tag(TagKind::Enum, _));
    match parameter.passing {
        Passing::Unknown | Passing::Record => true,
        // `sys/sdt.h` may mark these as what they are.
        Passing::Float => signed || unsigned || found == "float",
        Passing::Double => signed || unsigned || found == "double",
        // The sign of these is the compiler's choice.
        Passing::Integer(_) if traced == "char" || is_enum => signed || unsigned,
        _ if traced.contains("unsigned") => unsigned,
        _ => signed,
    }
}
