//! Answers in llvm-symbolizer's three styles.

use std::io::{self, Write};
use std::path::Path;

use clap::ValueEnum;
use indexmap::IndexMap;
use probelink_query::{Address, Frame, Local, Location, Symbol, demangle};
use serde_json::{Value, json};

use crate::list::entries::Listing;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "UPPER")]
pub enum Style {
    Llvm,
    Gnu,
    Json,
}

#[derive(clap::Args)]
pub struct Format {
    /// The form of the answers
    #[arg(long, default_value = "LLVM", value_name = "STYLE")]
    pub output_style: Style,
    /// Show linkage names as they are
    #[arg(long, overrides_with = "demangle")]
    pub no_demangle: bool,
    #[arg(short = 'C', long, hide = true)]
    demangle: bool,
    /// Show the address before each answer
    #[arg(short, long = "addresses", id = "print_address", alias = "print-address")]
    addresses: bool,
    /// Show each frame on one line
    #[arg(short, long)]
    pretty_print: bool,
    /// Show file names without their directories
    #[arg(short = 's', long)]
    basenames: bool,
    /// With `short`, names as the source has them; with `none`, no names
    #[arg(short, long, num_args = 0..=1, require_equals = true, default_value = "linkage", default_missing_value = "linkage")]
    #[arg(value_parser = ["linkage", "short", "none"], value_name = "NAMES")]
    pub functions: String,
}

/// A frame as it is shown.
#[derive(Default)]
pub struct Shown {
    pub frame: Frame,
    /// Its line is that of earlier code, under `--skip-line-zero`.
    pub is_approximate: bool,
}

pub enum Finding {
    Code(Vec<Shown>),
    Data(Option<Symbol>, Option<Location>),
    Locals(Vec<Local>),
    /// The place of each symbol of this name.
    Named(String, Vec<Shown>),
}

pub struct Answer<'a> {
    pub module: Option<&'a Path>,
    pub address: Option<Address>,
    pub finding: Finding,
    pub probes: Option<Listing<'a>>,
    pub error: Option<String>,
}

pub struct Printer<'f> {
    format: &'f Format,
    /// Demangling costs more than all else, and the same functions are inlined everywhere.
    readable: IndexMap<String, String, foldhash::fast::RandomState>,
}

impl Format {
    pub fn write_json(&self, value: &Value, out: &mut impl Write) -> io::Result<()> {
        if self.pretty_print { writeln!(out, "{value:#}") } else { crate::output::json(out, value) }
    }

    fn file<'l>(&self, location: &'l Location) -> &'l str {
        self.basenames.then(|| location.file.rsplit(['/', '\\']).next()).flatten().unwrap_or(&location.file)
    }
}

fn write_local(local: &Local, out: &mut Vec<u8>) -> io::Result<()> {
    fn known(value: Option<impl ToString>) -> String {
        value.map_or("??".to_owned(), |value| value.to_string())
    }
    let place = local.location.as_ref();
    writeln!(out, "{}\n{}", known(local.function.as_ref()), known(local.name.as_ref()))?;
    writeln!(out, "{}:{}", known(place.map(|at| &at.file)), place.map_or(0, |at| at.line))?;
    writeln!(out, "{} {} {}", known(local.frame_offset), known(local.size), known(local.tag_offset))
}

fn json_local(local: &Local) -> Value {
    let hex = |number: Option<u64>| number.map_or(String::new(), |number| format!("{number:#x}"));
    let place = local.location.as_ref();
    let mut value = json!({
        "DeclFile": place.map_or("", |at| &at.file),
        "DeclLine": place.map_or(0, |at| at.line),
        "FunctionName": local.function.as_deref().unwrap_or(""),
        "Name": local.name.as_deref().unwrap_or(""),
        "Size": hex(local.size),
        "TagOffset": hex(local.tag_offset),
    });
    if let Some(offset) = local.frame_offset {
        value["FrameOffset"] = offset.into();
    }
    value
}

impl<'f> Printer<'f> {
    pub fn new(format: &'f Format) -> Self {
        Self { format, readable: IndexMap::default() }
    }

    fn name<'n>(&'n mut self, name: &'n str) -> &'n str {
        if self.format.no_demangle || !name.starts_with(['_', '.', '?']) {
            return name;
        }
        let known = self.readable.get_index_of(name);
        let index = known.unwrap_or_else(|| self.readable.insert_full(name.to_owned(), demangle(name).into_owned()).0);
        &self.readable[index]
    }

    fn frame(&mut self, shown: &Shown, inlined_by: bool, out: &mut Vec<u8>) -> io::Result<()> {
        let (format, frame) = (self.format, &shown.frame);
        if format.functions != "none" {
            let [before, after] = [if inlined_by { " (inlined by) " } else { "" }, " at "];
            let [before, after] = if format.pretty_print { [before, after] } else { ["", "\n"] };
            let name = self.name(frame.function.as_deref().unwrap_or("??"));
            [before, name, after].iter().try_for_each(|text| out.write_all(text.as_bytes()))?;
        }
        let (file, line, column, discriminator) = frame
            .location
            .as_ref()
            .map_or(("??", 0, 0, 0), |at| (format.file(at), at.line, at.column, at.discriminator));
        let remark = if shown.is_approximate { " (approximate)" } else { "" };
        match (format.output_style, discriminator) {
            (Style::Llvm, _) => writeln!(out, "{file}:{line}:{column}{remark}"),
            (_, 0) => writeln!(out, "{file}:{line}{remark}"),
            _ => writeln!(out, "{file}:{line}{remark} (discriminator {discriminator})"),
        }
    }

    pub fn text(&mut self, answer: &Answer, out: &mut Vec<u8>) -> io::Result<()> {
        if let Some(address) = answer.address.filter(|_| self.format.addresses) {
            write!(out, "{address}{}", if self.format.pretty_print { ": " } else { "\n" })?;
        }
        match &answer.finding {
            Finding::Code(frames) => {
                frames.iter().enumerate().try_for_each(|(index, frame)| self.frame(frame, index > 0, out))?
            }
            Finding::Named(_, frames) => frames.iter().try_for_each(|frame| self.frame(frame, false, out))?,
            Finding::Locals(locals) if locals.is_empty() => writeln!(out, "??")?,
            Finding::Locals(locals) => locals.iter().try_for_each(|local| write_local(local, out))?,
            Finding::Data(symbol, declared) => {
                let (name, start, size) =
                    symbol.as_ref().map_or(("??", 0, 0), |symbol| (&symbol.name, symbol.address.0, symbol.size));
                let place = declared.as_ref().map_or("??:?".to_owned(), |at| format!("{}:{}", at.file, at.line));
                writeln!(out, "{}\n{start} {size}\n{place}", self.name(name))?;
            }
        }
        if let Some(Listing { sites, pseudo_probes, .. }) = &answer.probes {
            sites.iter().try_for_each(|site| writeln!(out, "  dtrace {} {}", site.kind, site.signature()))?;
            pseudo_probes.iter().try_for_each(|probe| writeln!(out, "  pseudo {} {}", probe.kind(), probe.stack()))?;
        }
        if self.format.output_style == Style::Llvm { out.write_all(b"\n") } else { Ok(()) }
    }

    fn json_frame(&mut self, Shown { frame, is_approximate }: &Shown) -> Value {
        let (format, at, start) = (self.format, frame.location.as_ref(), frame.declaration.location.as_ref());
        let mut value = json!({
            "Column": at.map_or(0, |at| at.column),
            "Discriminator": at.map_or(0, |at| at.discriminator),
            "FileName": at.map_or("", |at| format.file(at)),
            "FunctionName": self.name(frame.function.as_deref().filter(|_| format.functions != "none").unwrap_or("")),
            "Line": at.map_or(0, |at| at.line),
            "StartAddress": frame.declaration.address.map(|address| address.to_string()).unwrap_or_default(),
            "StartFileName": start.map_or("", |at| format.file(at)),
            "StartLine": start.map_or(0, |at| at.line),
        });
        if *is_approximate {
            value["Approximate"] = true.into();
        }
        value
    }

    pub fn json(&mut self, answer: &Answer) -> Value {
        let mut value = json!({"ModuleName": answer.module.map(Path::to_string_lossy).unwrap_or_default()});
        if let Some(address) = answer.address {
            value["Address"] = address.to_string().into();
        }
        match (&answer.error, &answer.finding) {
            (Some(message), _) => value["Error"] = json!({"Message": message}),
            (None, Finding::Code(frames)) => {
                value["Symbol"] = frames.iter().map(|frame| self.json_frame(frame)).collect()
            }
            (None, Finding::Named(name, frames)) => {
                value["SymName"] = name.as_str().into();
                value["Loc"] = frames.iter().map(|frame| self.json_frame(frame)).collect();
            }
            (None, Finding::Locals(locals)) => value["Frame"] = locals.iter().map(json_local).collect(),
            (None, Finding::Data(symbol, _)) => {
                let (name, start, size) =
                    symbol.as_ref().map_or(("", 0, 0), |symbol| (&symbol.name, symbol.address.0, symbol.size));
                value["Data"] =
                    json!({"Name": self.name(name), "Size": format!("{size:#x}"), "Start": format!("{start:#x}")});
            }
        }
        if let Some(probes) = &answer.probes {
            value["Probes"] = json!(probes);
        }
        value
    }
}
