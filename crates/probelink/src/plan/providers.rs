//! From the live sites to one or more DOFs per provider.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use probelink_comdat::ObjectId;
use probelink_dtrace::dof::{self, Builder, Encoded, SiteIndex};
use probelink_dtrace::{SiteKind, TypeSymbol};

use super::LiveSite;
use crate::{Error, Object, Warning};

pub(super) struct PlannedDof {
    pub provider: String,
    pub encoded: Encoded,
    /// For each of the provider's site indexes, the position among all live sites.
    pub sites: Arc<Vec<usize>>,
}

pub(super) fn describe(
    objects: &[&Object],
    sites: &[LiveSite],
    warnings: &mut Vec<Warning>,
) -> Result<Vec<PlannedDof>, Error> {
    let mut by_provider: IndexMap<&str, Vec<usize>, foldhash::fast::RandomState> = IndexMap::default();
    let mut tests = Vec::new();
    for (position, live) in sites.iter().enumerate() {
        match live.site.symbol.kind() {
            SiteKind::Probe => by_provider.entry(live.site.symbol.provider()).or_default().push(position),
            SiteKind::IsEnabled => tests.push((live.site.symbol.provider(), position)),
        }
    }
    tests.into_iter().for_each(|(provider, position)| by_provider.entry(provider).or_default().push(position));
    let mut type_symbols: HashMap<&str, Vec<(ObjectId, TypeSymbol)>> = HashMap::default();
    for (index, object) in objects.iter().enumerate() {
        for symbol in object.type_symbols() {
            type_symbols.entry(symbol.provider()).or_default().push((ObjectId(index as u32), *symbol));
        }
    }

    let mut dofs = Vec::new();
    for (provider, positions) in by_provider {
        let name = |object: ObjectId| objects[object.0 as usize].name().to_owned();
        let object_of = |site: SiteIndex| name(sites[positions[site.0]].piece.object);
        let mut builder = Builder::new(provider, sites[positions[0]].handler.data_model());

        // As in Apple's linker, only objects with a live site of the provider have a say in its types.
        let runs = positions.chunk_by(|&a, &b| sites[a].piece.object == sites[b].piece.object);
        let contributors: HashSet<ObjectId> = runs.map(|run| sites[run[0]].piece.object).collect();
        let symbols = type_symbols.remove(provider).unwrap_or_default();
        for &(object, symbol) in symbols.iter().filter(|entry| contributors.contains(&entry.0)) {
            builder.add_type_symbol(symbol).map_err(|cause| {
                let earlier = match &cause {
                    probelink_dtrace::Error::ConflictingStability { first, .. } => {
                        symbols.iter().find(|entry| entry.1.as_str() == first && contributors.contains(&entry.0))
                    }
                    _ => None,
                };
                let object =
                    earlier.map_or_else(|| name(object), |entry| format!("{} and {}", name(entry.0), name(object)));
                Error::Symbol { object, cause }
            })?;
        }
        for live in positions.iter().map(|&position| &sites[position]) {
            let added = builder.add_site(live.site.symbol, live.site.function);
            added.map_err(|cause| Error::Symbol { object: name(live.piece.object), cause })?;
        }
        let built = builder.finish().map_err(|error| Error::Symbol {
            object: format!("{}: probe {provider}:{}", object_of(error.site), error.probe),
            cause: error.cause,
        })?;
        for cause in built.warnings {
            let objects = match cause {
                dof::Warning::TwoSignatures { kept, ignored, .. } => vec![object_of(kept), object_of(ignored)],
                _ => vec![object_of(SiteIndex(0))],
            };
            warnings.push(Warning { provider: provider.to_owned(), cause, objects });
        }
        let sites = Arc::new(positions);
        dofs.extend(built.dofs.into_iter().map(|encoded| PlannedDof {
            provider: provider.to_owned(),
            encoded,
            sites: sites.clone(),
        }));
    }
    Ok(dofs)
}
