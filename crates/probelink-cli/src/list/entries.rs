//! Probes as `list`, `query` and `symbolize` show them. The field names are the JSON's.

use std::borrow::Cow;
use std::io;

use probelink::comdat::pseudo::{Guid, ProbeKind};
use probelink_query::{Address, DtraceSite, Frame, Image, PseudoProbe, demangle};
use serde::Serialize;

use crate::output::{Out, table};

#[derive(Serialize)]
pub struct FrameEntry {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: u32,
    pub column: u32,
}

impl From<Frame> for FrameEntry {
    fn from(Frame { function, location, .. }: Frame) -> Self {
        let (line, column) = location.as_ref().map_or((0, 0), |location| (location.line, location.column));
        let function = function.map(|name| demangle(&name).into_owned());
        Self { function, file: location.map(|location| location.file.to_string()), line, column }
    }
}

impl FrameEntry {
    pub fn place(&self) -> String {
        format!("{}:{}:{}", self.file.as_deref().unwrap_or("??"), self.line, self.column)
    }
}

/// Where a site is in the source: the innermost frame's place, and the whole chain.
#[derive(Serialize)]
pub struct Source {
    file: Option<String>,
    line: u32,
    column: u32,
    frames: Vec<FrameEntry>,
}

impl From<Vec<Frame>> for Source {
    fn from(frames: Vec<Frame>) -> Self {
        let frames: Vec<FrameEntry> = frames.into_iter().map(FrameEntry::from).collect();
        let (file, line, column) =
            frames.first().map(|frame| (frame.file.clone(), frame.line, frame.column)).unwrap_or_default();
        Self { file, line, column, frames }
    }
}

/// Which part of the file an entry is from, if the file has several.
#[derive(Serialize, Default, Clone)]
pub struct Part {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
}

impl Part {
    fn cells(&self) -> [String; 2] {
        [&self.arch, &self.object].map(|name| name.clone().unwrap_or_default())
    }

    /// In an object, an address is a distance from the function's start.
    fn address(&self, address: u64) -> String {
        format!("{}{address:#x}", if self.object.is_some() { "+" } else { "" })
    }
}

#[derive(Serialize)]
pub struct SiteEntry {
    #[serde(flatten)]
    pub part: Part,
    pub provider: String,
    pub probe: String,
    pub function: String,
    pub kind: &'static str,
    pub address: u64,
    pub args: Vec<String>,
    /// In an object: `call`, `conditional-call` or `jump`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flow: Option<&'static str>,
    /// The branch to the thunk, for a site that is in one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<u64>,
    #[serde(flatten)]
    pub source: Option<Source>,
}

impl From<&DtraceSite> for SiteEntry {
    fn from(site: &DtraceSite) -> Self {
        Self {
            part: Part::default(),
            provider: site.provider.to_string(),
            probe: site.probe.to_string(),
            function: site.function.to_string(),
            kind: site.kind.name(),
            address: site.address.0,
            args: site.arguments.to_vec(),
            flow: None,
            origin: (site.origin != site.address).then_some(site.origin.0),
            source: None,
        }
    }
}

impl SiteEntry {
    pub fn signature(&self) -> String {
        format!("{}:{}({})", self.provider, self.probe, self.args.join(", "))
    }

    fn row(&self) -> [String; 7] {
        let [arch, object] = self.part.cells();
        let note = self.flow.filter(|flow| *flow != "call").or(self.origin.map(|_| "thunk"));
        let kind = note.map_or(self.kind.to_owned(), |note| format!("{} ({note})", self.kind));
        let function = if self.source.is_some() { demangle(&self.function) } else { Cow::from(&self.function) };
        let frames = self.source.as_ref().map_or(&[][..], |source| &source.frames);
        let describe = |frame: &FrameEntry| match &frame.function {
            Some(function) if frames.len() > 1 => format!("{function} at {}", frame.place()),
            _ => frame.place(),
        };
        let source = frames.iter().map(describe).collect::<Vec<_>>().join(", inlined into ");
        [arch, object, self.part.address(self.address), kind, function.into_owned(), self.signature(), source]
    }
}

#[derive(Serialize)]
pub struct Call<'p> {
    function: Cow<'p, str>,
    index: u64,
}

#[derive(Serialize)]
pub struct PseudoEntry<'p> {
    #[serde(flatten)]
    pub part: Part,
    address: u64,
    symbol: &'p str,
    function: Cow<'p, str>,
    /// In hex, since many JSON readers round numbers of 64 bits.
    guid: String,
    index: u64,
    kind: &'static str,
    discriminator: u64,
    /// Outermost first.
    inline_stack: Vec<Call<'p>>,
}

impl<'p> From<PseudoProbe<'p>> for PseudoEntry<'p> {
    fn from(probe: PseudoProbe<'p>) -> Self {
        let name = |name: Option<&'p str>, guid: Guid| name.map_or_else(|| guid.to_string().into(), Cow::from);
        let calls = probe.inline_stack().into_iter();
        Self {
            part: Part::default(),
            address: probe.address.0,
            symbol: probe.symbol,
            function: name(probe.function, probe.guid),
            guid: probe.guid.to_string(),
            index: probe.index.0,
            kind: match probe.kind {
                ProbeKind::DirectCall => "direct-call",
                ProbeKind::IndirectCall => "indirect-call",
                _ => "block",
            },
            discriminator: probe.discriminator,
            inline_stack: calls
                .map(|(caller, guid, index)| Call { function: name(caller, guid), index: index.0 })
                .collect(),
        }
    }
}

impl PseudoEntry<'_> {
    /// `main:3 @ helper:1`: the calls that were inlined, outermost first, and then the probe.
    pub fn stack(&self) -> String {
        let calls = self.inline_stack.iter().map(|call| format!("{}:{} @ ", call.function, call.index));
        let copy = if self.discriminator == 0 { String::new() } else { format!(".{}", self.discriminator) };
        format!("{}{}:{}{copy}", calls.collect::<String>(), self.function, self.index)
    }

    pub fn kind(&self) -> &'static str {
        self.kind
    }

    fn row(&self) -> [String; 6] {
        let [arch, object] = self.part.cells();
        [arch, object, self.part.address(self.address), self.kind.to_owned(), self.symbol.to_owned(), self.stack()]
    }
}

#[derive(Serialize, Default)]
pub struct Listing<'p> {
    pub sites: Vec<SiteEntry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pseudo_probes: Vec<PseudoEntry<'p>>,
    #[serde(skip_serializing_if = "is_zero")]
    pub unplaced_records: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl<'p> Listing<'p> {
    pub fn at(image: &'p Image, address: Address) -> Result<Self, probelink_query::Error> {
        let sites = image.dtrace_sites_at(address)?.into_iter().map(Into::into).collect();
        let pseudo_probes = image.pseudo_probes()?.at(address).map(Into::into).collect();
        Ok(Self { sites, pseudo_probes, unplaced_records: 0 })
    }

    pub fn print(&self, out: &mut Out) -> io::Result<()> {
        let headings = ["ARCH", "OBJECT", "ADDRESS", "KIND", "FUNCTION", "PROBE", "SOURCE"];
        table(out, headings, self.sites.iter().map(SiteEntry::row))?;
        let headings = ["ARCH", "OBJECT", "ADDRESS", "KIND", "SYMBOL", "PSEUDO PROBE"];
        table(out, headings, self.pseudo_probes.iter().map(PseudoEntry::row))
    }
}
