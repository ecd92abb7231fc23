//! The descriptors of code that LTO makes, from the metadata of its bitcode.
//!
//! The objects that LTO makes are gone after the link, and a linker that collects garbage may delete their descriptors.

use foldhash::HashMap;
use probelink::comdat::pseudo::{DescriptorKey, Guid};
use probelink_files::At;
use probelink_formats::FormatError;
use probelink_formats::bitcode::{Linkage, Module};
use rayon::prelude::*;

use crate::error::Error;
use crate::inputs::store::InputObject;

pub(crate) struct BitcodeDescriptor {
    pub key: DescriptorKey,
    pub name: Vec<u8>,
    /// None if the function is inlined everywhere.
    linkage: Option<Linkage>,
}

/// Of two definitions of a function, the one of lower rank prevails. An archive member ranks last, since it is not
/// loaded for a function that is defined already.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_member: bool,
    is_weak: bool,
}

fn described_in(bitcode: &[u8]) -> Result<Vec<BitcodeDescriptor>, FormatError> {
    let mut all = Vec::new();
    for module in Module::read_all(bitcode)? {
        let linkages: HashMap<&[u8], Linkage> = module.defined_functions().collect();
        for &node in module.named("llvm.pseudo_probe_desc") {
            let &[guid, hash, name, ..] = module.list(Some(node))? else {
                return Err(FormatError::new("a pseudo-probe descriptor in its metadata is too short"));
            };
            let key = DescriptorKey { guid: Guid(module.integer(guid)? as u64), hash: module.integer(hash)? as u64 };
            let name = module.text(name)?;
            all.push(BitcodeDescriptor { key, name: name.to_vec(), linkage: linkages.get(name).copied() });
        }
    }
    Ok(all)
}

/// The descriptors in the bitcode among `objects`, without those of weak functions that are overridden.
pub(crate) fn prevailing<'a>(
    objects: impl Iterator<Item = &'a InputObject<'a>>,
) -> Result<Vec<BitcodeDescriptor>, Error> {
    let _span = tracing::debug_span!("bitcode").entered();
    let objects: Vec<_> = objects.filter(|object| object.is_bitcode() && object.summary.has_pseudo_probes).collect();
    let read: Vec<_> =
        objects.par_iter().map(|object| described_in(object.member.bytes).at(object.label().as_ref())).collect();
    let competes =
        |descriptor: &BitcodeDescriptor| matches!(descriptor.linkage, Some(Linkage::Strong | Linkage::Replaceable));
    let mut all = Vec::new();
    let mut best: HashMap<Guid, (Rank, DescriptorKey)> = HashMap::default();
    for (object, descriptors) in objects.iter().zip(read) {
        for descriptor in descriptors? {
            let rank =
                Rank { is_member: object.member.name.is_some(), is_weak: descriptor.linkage != Some(Linkage::Strong) };
            if competes(&descriptor) && best.get(&descriptor.key.guid).is_none_or(|(best, _)| rank < *best) {
                best.insert(descriptor.key.guid, (rank, descriptor.key));
            }
            all.push(descriptor);
        }
    }
    all.retain(|descriptor| !competes(descriptor) || best[&descriptor.key.guid].1 == descriptor.key);
    Ok(all)
}
