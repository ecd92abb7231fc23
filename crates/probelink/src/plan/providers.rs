//! From the live sites to one or more DOFs per provider.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use probelink_comdat::ObjectId;
use probelink_dtrace::dof::{self, Anchor, Builder, Outline, Place, SiteIndex};
use probelink_dtrace::{SiteKind, TypeSymbol};

use super::live::LiveSites;
use crate::arch::SiteFault;
use crate::{Error, Object, Site, Warning};

pub(super) struct Provider<'a> {
    pub name: &'a str,
    pub outline: Outline<'a>,
}

/// A provider whose sites are being collected.
struct Pending<'a> {
    builder: Builder<'a>,
    /// The object of each stretch of its sites, with the first of them.
    objects: Vec<(SiteIndex, ObjectId)>,
}

struct Describer<'d, 'p, 'a> {
    objects: &'d [&'d Object<'a>],
    live: &'d LiveSites<'p, 'a>,
    providers: IndexMap<&'a str, Pending<'a>, foldhash::fast::RandomState>,
    /// The position of the last site's provider, which the next mostly has too.
    current: usize,
}

pub(super) fn describe<'a>(
    objects: &[&Object<'a>],
    live: &LiveSites<'_, 'a>,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Provider<'a>>, Error> {
    let mut describer = Describer { objects, live, providers: IndexMap::default(), current: 0 };
    // Apple lists all probe sites before the is-enabled sites.
    let mut tests = Vec::new();
    for (anchor, run) in live.anchors() {
        for site in run.sites {
            match site.symbol.kind() {
                SiteKind::Probe => describer.add_site(anchor, site)?,
                SiteKind::IsEnabled => tests.push((anchor, site)),
            }
        }
    }
    for (anchor, site) in tests {
        describer.add_site(anchor, site)?;
    }

    // As in Apple's linker, only objects with a live site of the provider have a say in its types.
    let mut contributors = HashSet::default();
    for (&name, pending) in &describer.providers {
        contributors.extend(pending.objects.iter().map(|&(_, object)| (name, object)));
    }
    let mut type_symbols: HashMap<&str, Vec<(ObjectId, TypeSymbol)>> = HashMap::default();
    for (id, object) in (0..).map(ObjectId).zip(objects) {
        for &symbol in object.type_symbols().iter().filter(|own| contributors.contains(&(own.provider(), id))) {
            type_symbols.entry(symbol.provider()).or_default().push((id, symbol));
        }
    }
    let mut providers = Vec::new();
    for (name, mut pending) in std::mem::take(&mut describer.providers) {
        describer.add_type_symbols(&mut pending.builder, type_symbols.entry(name).or_default())?;
        providers.push(describer.outline(name, pending, warnings)?);
    }
    Ok(providers)
}

impl<'a> Describer<'_, '_, 'a> {
    fn name_of(&self, object: ObjectId) -> String {
        self.objects[object.0 as usize].name().to_owned()
    }

    #[inline]
    fn add_site(&mut self, anchor: Anchor, site: &Site<'a>) -> Result<(), Error> {
        let run = self.live.run(anchor);
        let object = run.piece.object;
        let name = site.symbol.provider();
        // For so few bytes, a loop is quicker than a call of `memcmp`.
        if !self.providers.get_index(self.current).is_some_and(|(current, _)| current.bytes().eq(name.bytes())) {
            let entry = self.providers.entry(name);
            self.current = entry.index();
            entry.or_insert_with(|| Pending {
                builder: Builder::new(name, run.handler.data_model()),
                objects: Vec::new(),
            });
        }
        let start = site.branch.start;
        let Ok(displacement) = u32::try_from(start.0) else {
            let cause = SiteFault::OutOfRange(start.0 as i64);
            return Err(self.objects[object.0 as usize].site_error(site.symbol.as_str(), site.function, start, cause));
        };
        let pending = &mut self.providers[self.current];
        match pending.builder.add_placed_site(site.symbol, site.function, Place { anchor, displacement }) {
            Ok(index) if pending.objects.last().is_none_or(|&(_, last)| last != object) => {
                pending.objects.push((index, object));
            }
            Ok(_) => {}
            Err(cause) => return Err(Error::Symbol { object: self.name_of(object), cause }),
        }
        Ok(())
    }

    fn add_type_symbols(&self, builder: &mut Builder<'a>, symbols: &[(ObjectId, TypeSymbol<'a>)]) -> Result<(), Error> {
        for &(object, symbol) in symbols {
            let Err(cause) = builder.add_type_symbol(symbol) else { continue };
            let mut object = self.name_of(object);
            if let probelink_dtrace::Error::ConflictingStability { first, .. } = &cause
                && let Some(&(earlier, _)) = symbols.iter().find(|(_, symbol)| symbol.as_str() == first)
            {
                object = format!("{} and {object}", self.name_of(earlier));
            }
            return Err(Error::Symbol { object, cause });
        }
        Ok(())
    }

    fn outline(&self, name: &'a str, pending: Pending<'a>, warnings: &mut Vec<Warning>) -> Result<Provider<'a>, Error> {
        let Pending { builder, objects } = pending;
        let object_of = |site: SiteIndex| {
            let (_, object) = objects[objects.partition_point(|&(first, _)| first <= site) - 1];
            self.name_of(object)
        };
        let outline = builder.outline().map_err(|error| Error::Symbol {
            object: format!("{}: probe {name}:{}", object_of(error.site), error.probe),
            cause: error.cause,
        })?;
        for cause in outline.warnings() {
            let objects = match *cause {
                dof::Warning::TwoSignatures { kept, ignored, .. } => vec![object_of(kept), object_of(ignored)],
                _ => vec![object_of(SiteIndex(0))],
            };
            warnings.push(Warning { provider: name.to_owned(), cause: cause.clone(), objects });
        }
        Ok(Provider { name, outline })
    }
}
