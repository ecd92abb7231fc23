//! The four kinds of undefined symbol through which an object names its probes.
//!
//! `$` separates fields, and `HEX` is a text with each byte as two hex digits:
//!
//! ```text
//! ___dtrace_probe$PROVIDER$PROBE$v1[$HEX]...    called; one HEX per argument type
//! ___dtrace_isenabled$PROVIDER$PROBE$v1         called; returns whether the probe is on
//! ___dtrace_stability$PROVIDER$v1$ATTRS         only referenced
//! ___dtrace_typedefs$PROVIDER$v2[$HEX]...       only referenced; one HEX per typedef name
//! ```

use crate::attributes::Attributes;
use crate::error::Error;
use crate::names;

/// What every DTrace symbol starts with in a Mach-O symbol table.
pub const SYMBOL_PREFIX: &str = "___dtrace_";

/// What a call to a DTrace symbol does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SiteKind {
    /// It fires the probe.
    Probe,
    /// It asks whether the probe is enabled.
    IsEnabled,
}

impl SiteKind {
    /// `probe` or `is-enabled`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Probe => "probe",
            Self::IsEnabled => "is-enabled",
        }
    }
}

/// A well-formed DTrace symbol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Symbol<'a> {
    /// The target of a call.
    Site(SiteSymbol<'a>),
    /// A symbol that is only referenced, to carry facts about the provider.
    Type(TypeSymbol<'a>),
}

/// A probe or is-enabled symbol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SiteSymbol<'a> {
    text: &'a str,
    kind: SiteKind,
    /// Where the provider's name is in `text`, since a link asks for it at every site.
    provider: (u8, u8),
}

/// A stability or typedefs symbol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TypeSymbol<'a> {
    text: &'a str,
    /// Present for a stability symbol.
    attributes: Option<Attributes>,
}

fn field(text: &str, index: usize) -> &str {
    text.split('$').nth(index).unwrap_or_default()
}

fn decode(field: &str) -> Option<String> {
    String::from_utf8(hex::decode(field).ok()?).ok().filter(|text| !text.is_empty())
}

impl<'a> Symbol<'a> {
    /// Whether `name` claims to be one of the four kinds, well-formed or not.
    pub fn is_dtrace(name: &[u8]) -> bool {
        let kinds = ["probe$", "isenabled$", "stability$", "typedefs$"];
        name.strip_prefix(SYMBOL_PREFIX.as_bytes())
            .is_some_and(|rest| kinds.iter().any(|k| rest.starts_with(k.as_bytes())))
    }

    /// Parses a symbol as the symbol table spells it. Any other symbol gives `None`.
    pub fn parse(name: &'a [u8]) -> Result<Option<Self>, Error> {
        if !Self::is_dtrace(name) {
            return Ok(None);
        }
        let parsed = str::from_utf8(name).map_err(|_| "it is not ASCII".to_owned()).and_then(Self::parse_fields);
        parsed
            .map(Some)
            .map_err(|reason| Error::MalformedSymbol { symbol: String::from_utf8_lossy(name).into(), reason })
    }

    fn parse_fields(text: &'a str) -> Result<Self, String> {
        let fields: Vec<&str> = text[SYMBOL_PREFIX.len()..].split('$').collect();
        let check_hex = |texts: &[&str]| match texts.iter().find(|text| decode(text).is_none()) {
            Some(bad) => Err(format!("`{bad}` is not a text in hex")),
            None => Ok(()),
        };
        let site = |probe, kind| {
            names::check_probe(probe).map_err(|error| error.to_string())?;
            let start = SYMBOL_PREFIX.len() + fields[0].len() + 1;
            Ok(Self::Site(SiteSymbol { text, kind, provider: (start as u8, (start + fields[1].len()) as u8) }))
        };
        names::check_provider(field(text, 1)).map_err(|error| error.to_string())?;
        match fields[..] {
            ["probe", _, _, "v1", ref args @ ..] if args.len() > names::MAX_ARGUMENTS => {
                Err("it has more than 255 arguments".into())
            }
            ["probe", _, probe, "v1", ref args @ ..] => check_hex(args).and_then(|()| site(probe, SiteKind::Probe)),
            ["isenabled", _, probe, _, ..] => site(probe, SiteKind::IsEnabled),
            ["stability", _, "v1", attributes] => {
                Ok(Self::Type(TypeSymbol { text, attributes: Some(Attributes::from_field(attributes)?) }))
            }
            ["typedefs", _, _] => Ok(Self::Type(TypeSymbol { text, attributes: None })),
            ["typedefs", _, "v1" | "v2", ref names @ ..] => {
                check_hex(names).map(|()| Self::Type(TypeSymbol { text, attributes: None }))
            }
            ["probe", _, _, version, ..] | ["stability", _, version, _] | ["typedefs", _, version, ..] => {
                Err(format!("`{version}` is not a known version"))
            }
            _ => Err("it has the wrong number of `$` fields".into()),
        }
    }
}

impl<'a> SiteSymbol<'a> {
    /// The whole symbol.
    pub fn as_str(&self) -> &'a str {
        self.text
    }

    /// Whether it fires the probe or tests it.
    pub fn kind(&self) -> SiteKind {
        self.kind
    }

    /// The provider's name.
    pub fn provider(&self) -> &'a str {
        &self.text[self.provider.0.into()..self.provider.1.into()]
    }

    /// The probe's name as C spells it; see [`display_name`](crate::display_name).
    pub fn probe(&self) -> &'a str {
        field(self.text, 2)
    }

    /// The argument types as the symbol writes them. An is-enabled symbol has none.
    pub fn arguments(&self) -> Vec<String> {
        self.text.split('$').skip(4).filter(|_| self.kind == SiteKind::Probe).filter_map(decode).collect()
    }
}

impl<'a> TypeSymbol<'a> {
    /// The whole symbol.
    pub fn as_str(&self) -> &'a str {
        self.text
    }

    /// The provider's name.
    pub fn provider(&self) -> &'a str {
        field(self.text, 1)
    }

    pub(crate) fn attributes(&self) -> Option<Attributes> {
        self.attributes
    }

    pub(crate) fn typedef_names(&self) -> impl Iterator<Item = String> + use<'a> {
        self.text.split('$').skip(3).filter_map(decode)
    }
}

/// The `$HEX` fields for `texts`.
pub(crate) fn encode_fields<T: AsRef<[u8]>>(texts: impl IntoIterator<Item = T>) -> String {
    texts.into_iter().map(|text| format!("${}", hex::encode(text))).collect()
}
