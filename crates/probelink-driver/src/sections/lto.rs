//! The descriptors of code that LTO makes, from the metadata of its bitcode.
//!
//! The objects that LTO makes are gone after the link, and lld-link's `/opt:ref` deletes their descriptors.

use foldhash::HashMap;
use probelink::comdat::pseudo::{DescriptorKey, Guid};
use probelink_files::At;
use probelink_formats::FormatError;
use probelink_formats::bitcode::{Linkage, Module};
use rayon::prelude::*;

use crate::Error;
use crate::inputs::Unit;

pub(super) struct Described {
    pub key: DescriptorKey,
    pub name: Vec<u8>,
    /// None if the function is inlined everywhere.
    linkage: Option<Linkage>,
}

fn described_in(bitcode: &[u8]) -> Result<Vec<Described>, FormatError> {
    let mut all = Vec::new();
    for module in Module::read_all(bitcode)? {
        let linkages: HashMap<&[u8], Linkage> = module.defined_functions().collect();
        for &node in module.named("llvm.pseudo_probe_desc") {
            let &[guid, hash, name, ..] = module.list(Some(node))? else {
                return Err(FormatError::new("a pseudo-probe descriptor in its metadata is too short"));
            };
            let key = DescriptorKey { guid: Guid(module.integer(guid)? as u64), hash: module.integer(hash)? as u64 };
            let name = module.text(name)?;
            all.push(Described { key, name: name.to_vec(), linkage: linkages.get(name).copied() });
        }
    }
    Ok(all)
}

/// The descriptors of `units`, without those of weak functions that lose.
pub(super) fn descriptors<'i, 'a: 'i>(units: impl Iterator<Item = &'i Unit<'a>>) -> Result<Vec<Described>, Error> {
    let _span = tracing::debug_span!("bitcode").entered();
    let mut units: Vec<&Unit> = units.filter(|unit| unit.is_bitcode() && unit.has_pseudo_probes()).collect();
    units.sort_by_key(|unit| unit.is_lazy);
    let read: Vec<_> = units.par_iter().map(|unit| described_in(unit.member.bytes).at(unit.label().as_ref())).collect();
    let mut all = Vec::new();
    for (unit, described) in units.iter().zip(read) {
        all.extend(described?.into_iter().map(|own| (own, unit.is_lazy)));
    }
    // A member is not loaded for a function that is defined already, even weakly.
    let competes = |own: &Described| matches!(own.linkage, Some(Linkage::Strong | Linkage::Replaceable));
    let mut winners: HashMap<Guid, (DescriptorKey, (bool, bool))> = HashMap::default();
    for (own, is_lazy) in all.iter().filter(|(own, _)| competes(own)) {
        let rank = (*is_lazy, own.linkage != Some(Linkage::Strong));
        let best = winners.entry(own.key.guid).or_insert((own.key, rank));
        if rank < best.1 {
            *best = (own.key, rank);
        }
    }
    Ok(all
        .into_iter()
        .map(|(own, _)| own)
        .filter(|own| !competes(own) || winners[&own.key.guid].0 == own.key)
        .collect())
}
