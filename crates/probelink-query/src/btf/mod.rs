//! Probe signatures in the BPF Type Format, for tools that speak no DOF.
//!
//! Each probe is a `FUNC` named `provider_probe`, with a `FUNC_PROTO` and a `DECL_TAG` that says
//! `provider:display-name`. `.BTF.ext` adds the place and the lines of each function that holds a site.

mod ext;
mod types;
mod writer;

use std::collections::BTreeMap;

pub use probelink::comdat::pseudo::ByteOrder;
use types::Types;

use crate::error::{Cause, Error};
use crate::image::Image;

/// What to write. Start from `Options::default()`.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Options {
    /// Also write `.BTF.ext`, and give `.BTF` the functions and strings that it refers to.
    pub ext: bool,
    /// The byte order, if not the image's.
    pub byte_order: Option<ByteOrder>,
}

/// The contents of the two sections.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Btf {
    /// `.BTF`
    pub types: Vec<u8>,
    /// `.BTF.ext`, if it was asked for.
    pub ext: Option<Vec<u8>>,
}

/// Describes the DTrace probes of `image`, which must have some.
pub fn export(image: &Image, options: Options) -> Result<Btf, Error> {
    let sites = image.dtrace_sites()?;
    let cpu = image.ask(|loaded| match &loaded.macho {
        Some(macho) if !sites.is_empty() => Ok(macho.cpu()),
        None if !sites.is_empty() => Err(Cause::new("SystemTap notes have no types to describe")),
        _ => Err(Cause::new("the image has no DTrace probes to describe")),
    })?;
    let order = options.byte_order.unwrap_or(ByteOrder::Little);
    let mut types = Types::new(cpu);
    let probes: BTreeMap<_, _> =
        sites.iter().rev().map(|site| ((&site.provider, &site.probe), &site.arguments)).collect();
    for ((provider, probe), arguments) in probes {
        image.ask(|_| {
            types.probe(provider, probe, arguments).map_err(|error| Cause(format!("{provider}:{probe}: {error}")))
        })?;
    }
    let ext = options.ext.then(|| ext::describe(image, sites, &mut types.writer, order)).transpose()?;
    Ok(Btf { types: types.writer.finish(order), ext })
}
