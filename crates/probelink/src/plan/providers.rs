//! From the live sites to one or more DOFs per provider.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use probelink_comdat::ObjectId;
use probelink_dtrace::dof::{self, Anchor, Builder, KnownSymbol, Outline, Place, SiteIndex};
use probelink_dtrace::{SiteKind, TypeSymbol};

use crate::arch::SiteFault;
use crate::error::{Error, Warning};
use crate::object::{Object, Site};
use crate::plan::live::{LiveSites, Run};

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

struct Describer<'d, 'a> {
    objects: &'d [&'d Object<'a>],
    providers: IndexMap<&'a str, Pending<'a>, foldhash::fast::RandomState>,
    /// By the address of the symbol's text, which is quicker to hash than the text.
    symbols: HashMap<*const str, Known>,
}

#[derive(Clone, Copy)]
struct Known {
    /// A position among the providers.
    provider: usize,
    symbol: KnownSymbol,
}

pub(super) fn describe<'a>(
    objects: &[&Object<'a>],
    live: &LiveSites<'_, 'a>,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Provider<'a>>, Error> {
    let mut describer = Describer { objects, providers: IndexMap::default(), symbols: HashMap::default() };
    // Apple lists all probe sites before the is-enabled sites.
    let mut tests = Vec::new();
    for (anchor, run) in live.anchors() {
        for site in run.sites {
            match site.symbol.kind() {
                SiteKind::Probe => describer.add_site(anchor, run, site)?,
                SiteKind::IsEnabled => tests.push((anchor, site)),
            }
        }
    }
    for (anchor, site) in tests {
        describer.add_site(anchor, live.run(anchor), site)?;
    }

    // As in Apple's linker, only objects with a live site of the provider have a say in its types.
    let mut contributors = HashSet::default();
    for (&name, pending) in &describer.providers {
        contributors.extend(pending.objects.iter().map(|&(_, object)| (name, object)));
    }
    let mut type_symbols: HashMap<&str, Vec<(ObjectId, TypeSymbol)>> = HashMap::default();
    for (id, object) in (0..).map(ObjectId).zip(objects) {
        for &symbol in object.type_symbols().iter().filter(|symbol| contributors.contains(&(symbol.provider(), id))) {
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

impl<'a> Describer<'_, 'a> {
    fn name_of(&self, object: ObjectId) -> String {
        self.objects[object.0 as usize].name().to_owned()
    }

    fn know(&mut self, run: &Run, site: &Site<'a>) -> Result<Known, Error> {
        let name = site.symbol.provider();
        let entry = self.providers.entry(name);
        let provider = entry.index();
        let new = || Pending { builder: Builder::new(name, run.handler.data_model()), objects: Vec::new() };
        let symbol = entry.or_insert_with(new).builder.know(site.symbol);
        let symbol = symbol.map_err(|cause| Error::Symbol { object: self.name_of(run.piece.object), cause })?;
        self.symbols.insert(site.symbol.as_str(), Known { provider, symbol });
        Ok(Known { provider, symbol })
    }

    #[inline(always)]
    fn add_site(&mut self, anchor: Anchor, run: &Run, site: &Site<'a>) -> Result<(), Error> {
        let object = run.piece.object;
        let start = site.branch.start;
        let Ok(displacement) = u32::try_from(start.0) else {
            let cause = SiteFault::OutOfRange(start.0 as i64);
            return Err(self.objects[object.0 as usize].site_error(site.symbol.as_str(), site.function, start, cause));
        };
        let known = match self.symbols.get(&std::ptr::from_ref(site.symbol.as_str())) {
            Some(&known) => known,
            None => self.know(run, site)?,
        };
        let pending = &mut self.providers[known.provider];
        let index = pending.builder.add_placed_site(known.symbol, site.function, Place { anchor, displacement });
        if pending.objects.last().is_none_or(|&(_, last)| last != object) {
            pending.objects.push((index, object));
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
