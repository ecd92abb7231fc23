//! From a provider's symbols and sites to its probes and records, in Apple's order.

use foldhash::{HashMap, HashSet};

use crate::attributes::Attributes;
use crate::ctype::{CType, DataModel};
use crate::dof::encode::Encoded;
use crate::dof::extent::Probe;
use crate::dof::instances::{Functions, Site};
use crate::dof::outline::{Outline, Provider};
use crate::dof::site::{Anchor, Place, SiteIndex};
use crate::dof::warning::Warning;
use crate::error::Error;
use crate::names::{self, display_name};
use crate::symbol::{SiteKind, SiteSymbol, TypeSymbol};

/// A site's symbol, as one [`Builder`] knows it.
#[derive(Debug, Clone, Copy)]
pub struct KnownSymbol {
    probe: usize,
    kind: SiteKind,
}

/// A site whose signature cannot be described.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("probe {probe}: {cause}")]
#[non_exhaustive]
pub struct BuildError {
    /// The first site with that signature.
    pub site: SiteIndex,
    /// The probe's display name.
    pub probe: String,
    /// What is wrong.
    pub cause: Error,
}

/// The description of one provider.
#[derive(Debug)]
#[non_exhaustive]
pub struct Built {
    /// One DOF, or several if one would reach [`SIZE_LIMIT`](super::SIZE_LIMIT). None if there is no site.
    pub dofs: Vec<Encoded>,
    /// What the user should hear of.
    pub warnings: Vec<Warning>,
}

struct PendingProbe<'a> {
    name: &'a str,
    /// The first probe site, which decides the arguments.
    signature: Option<(SiteSymbol<'a>, SiteIndex)>,
    sites: Vec<Site>,
}

/// Collects the symbols and sites of one provider.
///
/// For Apple's bytes, add all probe sites and then all is-enabled sites, each group by function in output order.
pub struct Builder<'a> {
    provider: &'a str,
    model: DataModel,
    stability: Option<TypeSymbol<'a>>,
    typedef_symbols: HashSet<&'a str>,
    typedefs: HashSet<String>,
    probes: Vec<PendingProbe<'a>>,
    probe_of_name: HashMap<&'a str, usize>,
    probe_of_symbol: HashMap<&'a str, usize>,
    functions: Functions<'a>,
    site_count: usize,
    warnings: Vec<Warning>,
}

impl<'a> Builder<'a> {
    /// Starts the description of `provider`.
    pub fn new(provider: &'a str, model: DataModel) -> Self {
        Self {
            provider,
            model,
            stability: None,
            typedef_symbols: HashSet::default(),
            typedefs: HashSet::default(),
            probes: Vec::new(),
            probe_of_name: HashMap::default(),
            probe_of_symbol: HashMap::default(),
            functions: Functions::default(),
            site_count: 0,
            warnings: Vec::new(),
        }
    }

    fn check_owner(&self, provider: &str, symbol: &str) -> Result<(), Error> {
        if provider == self.provider {
            return Ok(());
        }
        Err(Error::ForeignSymbol { symbol: symbol.to_owned(), provider: self.provider.to_owned() })
    }

    /// Adds a stability or typedefs symbol. Repeats are fine, and different typedefs symbols give their union.
    pub fn add_type_symbol(&mut self, symbol: TypeSymbol<'a>) -> Result<(), Error> {
        self.check_owner(symbol.provider(), symbol.as_str())?;
        if symbol.attributes().is_some() {
            let first = *self.stability.get_or_insert(symbol);
            if first != symbol {
                return Err(Error::ConflictingStability {
                    first: first.as_str().into(),
                    second: symbol.as_str().into(),
                });
            }
        } else if self.typedef_symbols.insert(symbol.as_str()) {
            let mut listed = HashSet::default();
            for name in symbol.typedef_names() {
                names::check_typedef(&name)?;
                if let Some(name) = listed.replace(name) {
                    return Err(Error::BadName { role: "typedef", name, reason: "is listed twice in one symbol" });
                }
            }
            self.typedefs.extend(listed);
        }
        Ok(())
    }

    /// Adds a site inside the function whose symbol is `function`.
    pub fn add_site(&mut self, symbol: SiteSymbol<'a>, function: &'a [u8]) -> Result<SiteIndex, Error> {
        let known = self.know(symbol)?;
        Ok(self.add_placed_site(known, function, Place { anchor: Anchor(self.site_count as u32), displacement: 0 }))
    }

    /// Takes in the symbol of the next site. The result serves every later site that has it.
    pub fn know(&mut self, symbol: SiteSymbol<'a>) -> Result<KnownSymbol, Error> {
        let probe = match self.probe_of_symbol.get(symbol.as_str()) {
            Some(&probe) => probe,
            None => self.add_symbol(symbol, SiteIndex(self.site_count))?,
        };
        Ok(KnownSymbol { probe, kind: symbol.kind() })
    }

    /// Like [`add_site`](Self::add_site), for an [`outline`](Self::outline), which will ask for the site by `place`.
    /// `symbol` must come from this builder.
    #[inline]
    pub fn add_placed_site(&mut self, symbol: KnownSymbol, function: &'a [u8], place: Place) -> SiteIndex {
        let function = self.functions.add(function);
        self.probes[symbol.probe].sites.push(Site::new(function, place, symbol.kind));
        self.site_count += 1;
        SiteIndex(self.site_count - 1)
    }

    fn add_symbol(&mut self, symbol: SiteSymbol<'a>, site: SiteIndex) -> Result<usize, Error> {
        self.check_owner(symbol.provider(), symbol.as_str())?;
        let name = symbol.probe();
        let probe = *self.probe_of_name.entry(name).or_insert(self.probes.len());
        if probe == self.probes.len() {
            self.probes.push(PendingProbe { name, signature: None, sites: Vec::new() });
        }
        if symbol.kind() == SiteKind::Probe {
            let (first, kept) = *self.probes[probe].signature.get_or_insert((symbol, site));
            if first.arguments() != symbol.arguments() {
                self.warnings.push(Warning::TwoSignatures { probe: display_name(name), kept, ignored: site });
            }
        }
        self.probe_of_symbol.insert(symbol.as_str(), probe);
        Ok(probe)
    }

    fn spell(&self, symbol: SiteSymbol) -> Result<Vec<CType>, Error> {
        let texts = symbol.arguments();
        let types =
            texts.iter().map(|text| CType::respell(text, &self.typedefs, self.model)).collect::<Result<Vec<_>, _>>()?;
        match types.iter().position(|spelled| spelled.is_void() && (types.len() > 1 || !spelled.lengths.is_empty())) {
            Some(at) => Err(Error::BadType { text: texts[at].clone(), reason: "`void` must stand alone".into() }),
            None => Ok(types),
        }
    }

    /// Writes the DOFs. Each slot holds its site's index, or the anchor that it was given, until [`Encoded::fill`] replaces it.
    pub fn finish(self) -> Result<Built, BuildError> {
        let outline = self.outline()?;
        let dofs = outline.dofs().map(|dof| dof.encoded()).collect();
        Ok(Built { dofs, warnings: outline.warnings })
    }

    /// Decides the DOFs and their sizes, for a host that writes them once it has the addresses.
    pub fn outline(mut self) -> Result<Outline<'a>, BuildError> {
        let mut probes = Vec::new();
        for pending in std::mem::take(&mut self.probes) {
            let name = display_name(pending.name);
            let types = match pending.signature {
                Some((symbol, site)) => {
                    self.spell(symbol).map_err(|cause| BuildError { site, probe: name.clone(), cause })?
                }
                None => Vec::new(),
            };
            // Apple writes a lone `void` to the strings and does not count it.
            let argument_count = types.iter().filter(|spelled| !spelled.is_void()).count() as u8;
            let types = types.iter().map(|spelled| format!("{spelled}\0")).collect();
            probes.push((Probe { name, types, argument_count }, pending.sites));
        }
        probes.sort_unstable_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        if self.stability.is_none() {
            self.warnings.push(Warning::NoStability);
        }
        if self.typedef_symbols.is_empty() {
            self.warnings.push(Warning::NoTypedefs);
        }
        let attributes: Attributes = self.stability.and_then(|symbol| symbol.attributes()).unwrap_or_default();
        let provider = Provider { name: self.provider, model: self.model, attributes };
        Ok(Outline::new(provider, probes, self.functions, self.warnings))
    }
}
