//! The XML of `xctrace export`, for the tables `time-profile` and `cpu-profile`.
//!
//! ```text
//! <row>
//!   <thread-state id="3">Running</thread-state>
//!   <backtrace id="4">
//!     <frame id="5" addr="0x100003f51"><binary id="6" UUID="…" load-addr="0x100000000" path="…"/></frame>
//!   </backtrace>
//! </row>
//! <row><thread-state ref="3"/><backtrace ref="4"/></row>
//! ```
//!
//! A backtrace starts with the innermost frame. An element that repeats another has only a `ref` to that one's `id`.

use std::io::BufRead;

use foldhash::HashMap;
use probelink::{Address, Offset};
use probelink_query::profile::{Binary, Profiler, Recording};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::error::Error;

/// Far deeper than its own elements go.
const MAX_DEPTH: usize = 64;

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::damaged("xctrace export", cause)
}

/// A binary as one process has loaded it.
#[derive(Clone, Copy)]
struct Loaded {
    /// Its position in the recording.
    binary: usize,
    address: Address,
}

/// What an element and those inside it say of a sample.
#[derive(Clone, Copy, Default)]
struct Facts {
    address: Option<Address>,
    loaded: Option<Loaded>,
    is_waiting: bool,
}

impl Facts {
    /// Only the innermost frame counts. If that was inlined, a later frame at the same address has its binary.
    fn include(&mut self, child: Self) {
        self.is_waiting |= child.is_waiting;
        self.address = self.address.or(child.address);
        if child.address.is_none() || child.address == self.address {
            self.loaded = self.loaded.or(child.loaded);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tag {
    Row,
    ThreadState,
    /// A binary, a frame or a backtrace.
    PartOfStack,
    Other,
}

struct Element {
    tag: Tag,
    id: Option<String>,
    facts: Facts,
}

#[derive(Default)]
struct Export {
    open: Vec<Element>,
    by_id: HashMap<String, Facts>,
    binaries: Vec<Binary>,
    elsewhere: u64,
    has_frames: bool,
}

fn attribute(element: &BytesStart, name: &str) -> Result<Option<String>, Error> {
    let Some(found) = element.try_get_attribute(name).map_err(damaged)? else { return Ok(None) };
    Ok(Some(found.normalized_value(XmlVersion::Implicit1_0).map_err(damaged)?.into_owned()))
}

fn address(element: &BytesStart, name: &str) -> Result<Option<Address>, Error> {
    let Some(text) = attribute(element, name)? else { return Ok(None) };
    let number = u64::from_str_radix(text.trim_start_matches("0x"), 16);
    Ok(Some(Address(number.map_err(|_| damaged(format!("{name}={text:?} is no address")))?)))
}

impl Export {
    fn add_binary(&mut self, element: &BytesStart) -> Result<Loaded, Error> {
        let path = attribute(element, "path")?.or(attribute(element, "name")?);
        let mut binary = Binary::new(path.ok_or_else(|| damaged("a binary has no name"))?.as_bytes());
        if let Some(uuid) = attribute(element, "UUID")? {
            binary.breakpad_id = Some(uuid.replace('-', "") + "0");
        }
        let address = address(element, "load-addr")?.ok_or_else(|| damaged("a binary has no load address"))?;
        self.binaries.push(binary);
        Ok(Loaded { binary: self.binaries.len() - 1, address })
    }

    fn start(&mut self, element: &BytesStart) -> Result<(), Error> {
        if self.open.len() == MAX_DEPTH {
            return Err(damaged(format!("its elements are nested more than {MAX_DEPTH} deep")));
        }
        let name = element.name().0;
        let tag = match name {
            "row" => Tag::Row,
            "thread-state" => Tag::ThreadState,
            "binary" | "frame" | "backtrace" | "tagged-backtrace" => Tag::PartOfStack,
            _ => {
                self.open.push(Element { tag: Tag::Other, id: None, facts: Facts::default() });
                return Ok(());
            }
        };
        let facts = match (attribute(element, "ref")?, name) {
            (Some(id), _) => *self.by_id.get(&id).ok_or_else(|| damaged(format!("no {name} has the id {id:?}")))?,
            (None, "binary") => Facts { loaded: Some(self.add_binary(element)?), ..Facts::default() },
            (None, "frame") => Facts { address: address(element, "addr")?, ..Facts::default() },
            (None, _) => Facts::default(),
        };
        self.has_frames |= facts.address.is_some();
        self.open.push(Element { tag, id: attribute(element, "id")?, facts });
        Ok(())
    }

    fn end(&mut self) {
        let Some(Element { tag, id, facts }) = self.open.pop() else { return };
        self.by_id.extend(id.map(|id| (id, facts)));
        match (tag, facts.address.zip(facts.loaded), self.open.last_mut()) {
            (Tag::Row, ..) if facts.is_waiting => {}
            (Tag::Row, Some((address, loaded)), _) => {
                self.binaries[loaded.binary].add_hit(Offset(address.0.wrapping_sub(loaded.address.0)), 1);
            }
            (Tag::Row, None, _) => self.elsewhere += 1,
            (Tag::ThreadState | Tag::PartOfStack, _, Some(parent)) => parent.facts.include(facts),
            _ => {}
        }
    }
}

pub fn read(name: &str, input: impl BufRead) -> Result<Recording, Error> {
    let mut reader = Reader::from_reader(input);
    reader.config_mut().expand_empty_elements = true;
    let mut export = Export::default();
    let mut buffer = Vec::new();
    loop {
        match reader.read_event_into(&mut buffer).map_err(damaged)? {
            Event::Start(element) => export.start(&element)?,
            Event::End(_) => export.end(),
            Event::Text(text) if let Some(state) = export.open.last_mut().filter(|it| it.tag == Tag::ThreadState) => {
                state.facts.is_waiting = text.trim() != "Running";
            }
            Event::Eof if !export.open.is_empty() => return Err(damaged("it ends within an element")),
            Event::Eof => break,
            _ => {}
        }
        buffer.clear();
    }
    if !export.has_frames {
        let reason = "this XML has no frames; export the table time-profile or cpu-profile, with Xcode 14.3 or later";
        return Err(Error::Unsuitable(reason.into()));
    }
    Ok(Recording::new(name, Profiler::Xctrace, export.binaries, export.elsewhere))
}
