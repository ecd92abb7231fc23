//! `probelink query`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Subcommand;
use probelink::{Address, Offset};
use probelink_query::{AddressSpec, Compilation, Image, Row, SourceFile, demangle};
use serde::Serialize;
use serde_json::json;

use crate::list::entries::{FrameEntry, Listing};
use crate::options::ImageFlags;
use crate::output::{self, Out, table, warn};

#[derive(clap::Args)]
#[command(
    after_help = "An ADDRESS is a number or (SECTION)(+OFFSET). A FILE is an id from `files`, or the end of a path."
)]
pub struct Arguments {
    /// A Mach-O, ELF, PE or XCOFF image, a DXIL shader, or a shader's PDB
    image: PathBuf,
    #[command(flatten)]
    flags: ImageFlags,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// Take addresses as distances from the image's base
    #[arg(long, global = true)]
    relative_address: bool,
    /// Tell capitals from small letters in file names
    #[arg(long, global = true)]
    match_case: bool,
    #[command(subcommand)]
    question: Question,
}

#[derive(Subcommand)]
enum Question {
    /// The rows of the line table that overlap a range of addresses
    Lines {
        address: String,
        /// The length of the range in bytes
        #[arg(default_value = "1", value_parser = length)]
        length: Offset,
    },
    /// The code of a line, inlined copies included
    Addresses {
        file: String,
        line: u32,
        /// Only this column; 0 means any
        column: Option<u32>,
    },
    /// The chain of inlining at an address, innermost first
    Frames { address: String },
    /// The rows inside one frame at an address
    InlineeLines {
        address: String,
        /// The frame, from 0 for the innermost
        #[arg(default_value = "0")]
        depth: usize,
    },
    /// The source files, with their ids
    Files { file: Option<String> },
    /// The text of a source file that the compiler embedded
    Source { file: String },
    /// The functions in the symbol table
    Functions,
    /// The compilation units
    Units,
    /// The main file, defines and compiler arguments of a shader
    Compilation,
    /// The DTrace sites and pseudo probes at an address, or on a line
    Probes {
        #[arg(value_name = "ADDRESS|FILE")]
        place: String,
        line: Option<u32>,
    },
}

pub fn length(text: &str) -> Result<Offset> {
    match text.parse()? {
        AddressSpec::Virtual(number) => Ok(Offset(number.0)),
        _ => bail!("not a number"),
    }
}

/// The virtual address that `text` means.
pub fn resolve(image: &Image, text: &str, relative: bool) -> Result<Address, probelink_query::AddressError> {
    match text.parse()? {
        AddressSpec::Virtual(number) if relative => image.resolve(&AddressSpec::ImageRelative(Offset(number.0))),
        other => image.resolve(&other),
    }
}

struct Asked<'a> {
    arguments: &'a Arguments,
    image: &'a Image,
    out: &'a mut Out,
}

impl<'a> Asked<'a> {
    fn address(&self, text: &str) -> Result<Address> {
        resolve(self.image, text, self.arguments.relative_address).with_context(|| self.image_name())
    }

    fn image_name(&self) -> String {
        self.arguments.image.display().to_string()
    }

    fn files(&self, name_or_id: &str) -> Result<Vec<&'a SourceFile>> {
        match name_or_id.parse::<usize>() {
            Ok(id) => Ok(self.image.files()?.get(id).into_iter().collect()),
            Err(_) => Ok(self.image.find_files(name_or_id, self.arguments.match_case)?),
        }
    }

    fn rows_of_line(&self, file: &str, line: u32, column: Option<u32>) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for file in self.files(file)? {
            rows.extend(self.image.addresses(file, line, column.filter(|&column| column != 0))?);
        }
        rows.sort_by_key(|row| row.address);
        Ok(rows)
    }

    /// Prints `{"KEY": [...]}`, or a table.
    fn show<T, Entry: Serialize, const N: usize>(
        &mut self,
        key: &str,
        items: &[T],
        entry: impl Fn(&T) -> Entry,
        headings: [&str; N],
        cells: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        if self.arguments.json {
            return Ok(output::json(self.out, &json!({ key: items.iter().map(entry).collect::<Vec<_>>() }))?);
        }
        Ok(table(self.out, headings, items.iter().map(cells))?)
    }

    fn show_rows(&mut self, rows: &[Row]) -> Result<()> {
        let entry = |Row { address, size, location: at, .. }: &Row| {
            json!({"address": address.0, "size": size, "file": &*at.file, "line": at.line, "column": at.column,
                "discriminator": at.discriminator})
        };
        self.show("rows", rows, entry, ["ADDRESS", "SIZE", "SOURCE"], |Row { address, size, location: at, .. }| {
            [address.to_string(), size.to_string(), format!("{}:{}:{}", at.file, at.line, at.column)]
        })
    }

    fn source(&mut self, name: &str) -> Result<()> {
        let file = match self.files(name)?[..] {
            [only] => only,
            [] => bail!("{}: it names no source file {name}", self.image_name()),
            _ => {
                bail!("{}: several source files are called {name}; give more of the path, or an id", self.image_name())
            }
        };
        let Some(text) = file.embedded_text.as_deref() else {
            bail!("{}: {} is not embedded; compile with -gdwarf-5 -gembed-source", self.image_name(), file.path);
        };
        match self.arguments.json {
            true => Ok(output::json(self.out, &json!({"id": file.id.0, "path": &*file.path, "text": text}))?),
            false => Ok(self.out.write_all(text.as_bytes())?),
        }
    }

    fn compilation(&mut self) -> Result<()> {
        let Some(Compilation { main_file, defines, arguments, .. }) = self.image.compilation()? else {
            bail!("{}: only a shader compiled with -Zi or -Zs records its compilation", self.image_name());
        };
        if self.arguments.json {
            return Ok(output::json(
                self.out,
                &json!({"main_file": main_file, "defines": defines, "arguments": arguments}),
            )?);
        }
        writeln!(self.out, "main file: {main_file}")?;
        writeln!(self.out, "defines: {}", defines.join(" "))?;
        Ok(writeln!(self.out, "arguments: {}", arguments.join(" "))?)
    }

    fn probes(&mut self, place: &str, line: Option<u32>) -> Result<()> {
        let (mut listing, pseudo) = (Listing::default(), self.image.pseudo_probes()?);
        if let Some(line) = line {
            let rows = self.rows_of_line(place, line, None)?;
            let on_line = |address: Address| {
                let before = &rows[..rows.partition_point(|row| row.address <= address)];
                before.last().is_some_and(|row| address.0 - row.address.0 < row.size)
            };
            listing.sites.extend(self.image.dtrace_sites()?.iter().filter(|site| on_line(site.origin)).map(Into::into));
            listing.pseudo_probes.extend(pseudo.iter().filter(|probe| on_line(probe.address)).map(Into::into));
        } else {
            listing = Listing::at(self.image, self.address(place)?)?;
        }
        Ok(if self.arguments.json { output::json(self.out, &listing) } else { listing.print(self.out) }?)
    }

    fn answer(&mut self) -> Result<()> {
        let image = self.image;
        match &self.arguments.question {
            Question::Lines { address, length } => {
                let start = self.address(address)?;
                self.show_rows(&image.lines(start..Address(start.0.saturating_add(length.0)))?)
            }
            Question::Addresses { file, line, column } => self.show_rows(&self.rows_of_line(file, *line, *column)?),
            Question::InlineeLines { address, depth } => self.show_rows(&image.inlinee_lines(self.address(address)?, *depth)?),
            Question::Frames { address } => {
                let mut frames = image.frames(self.address(address)?)?;
                for name in frames.iter_mut().filter_map(|frame| frame.function.as_mut()) {
                    *name = image.undecorate(name).to_owned();
                }
                let frames: Vec<_> = frames.into_iter().map(FrameEntry::from).collect();
                let cells = |frame: &FrameEntry| [frame.function.clone().unwrap_or("??".into()), frame.place()];
                self.show("frames", &frames, |frame| json!(frame), ["FUNCTION", "SOURCE"], cells)
            }
            Question::Files { file } => {
                let files = file.as_ref().map_or_else(|| Ok(image.files()?.iter().collect()), |name| self.files(name))?;
                let entry =
                    |file: &&SourceFile| json!({"id": file.id.0, "path": &*file.path, "embedded": file.embedded_text.is_some()});
                self.show("files", &files, entry, ["ID", "PATH", "TEXT"], |file| {
                    let embedded = if file.embedded_text.is_some() { "embedded" } else { "" };
                    [file.id.0.to_string(), file.path.to_string(), embedded.to_owned()]
                })
            }
            Question::Source { file } => self.source(file),
            Question::Functions => self.show(
                "functions",
                &image.functions(),
                |own| json!({"address": own.address.0, "size": own.size, "name": demangle(image.undecorate(&own.name)), "symbol": own.name}),
                ["ADDRESS", "SIZE", "FUNCTION"],
                |own| [own.address.to_string(), own.size.to_string(), demangle(image.undecorate(&own.name)).into_owned()],
            ),
            Question::Units => self.show(
                "units",
                &image.units()?,
                |unit| json!({"name": unit.name, "folder": unit.folder}),
                ["UNIT", "DIRECTORY"],
                |unit| [unit.name.clone(), unit.folder.clone()],
            ),
            Question::Compilation => self.compilation(),
            Question::Probes { place, line } => self.probes(place, *line),
        }
    }
}

pub fn run(arguments: &Arguments, out: &mut Out) -> Result<()> {
    let image = &arguments.flags.open(&arguments.image)?;
    let answered = Asked { arguments, image, out }.answer();
    image.warnings().iter().for_each(warn);
    answered
}
