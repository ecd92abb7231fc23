//! The open images, and the answer to one line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use foldhash::{HashMap, HashSet};
use probelink::Offset;
use probelink_files::path_of;
use probelink_formats::macho::Cpu;
use probelink_query::{Address, AddressSpec, Image, Location, OpenOptions};

use crate::list::entries::Listing;
use crate::output::warn;
use crate::query::{length, resolve};
use crate::symbolize::arguments::Arguments;
use crate::symbolize::print::{Answer, Finding, Shown, Style};
use crate::symbolize::request::{Kind, Request};

/// Each image is opened once, however many lines name it and however they spell its path.
pub struct Images<'a> {
    pub arguments: &'a Arguments,
    options: OpenOptions,
    /// The image of lines that name none.
    default: Option<&'a Path>,
    opened: Vec<Result<Image, String>>,
    by_name: HashMap<OsString, usize>,
    by_file: HashMap<(PathBuf, Option<String>), usize>,
    warned: HashSet<String>,
}

/// The file and the slice of `FILE`, `FILE:ARCH` or `BUILDID:HEX`.
fn locate(name: &Path, options: &OpenOptions) -> Result<(PathBuf, Option<String>)> {
    let bytes = name.as_os_str().as_encoded_bytes();
    let Some(colon) = bytes.iter().rposition(|&byte| byte == b':').filter(|_| !name.exists()) else {
        return Ok((name.to_owned(), None));
    };
    let suffix = String::from_utf8_lossy(&bytes[colon + 1..]).into_owned();
    Ok(match &bytes[..colon] {
        b"BUILDID" => {
            (options.file_of_build_id(&suffix).with_context(|| format!("no file has the build id {suffix}"))?, None)
        }
        file if Cpu::from_name(&suffix).is_some() => (path_of(file).to_owned(), Some(suffix)),
        _ => (name.to_owned(), None),
    })
}

impl<'a> Images<'a> {
    /// `default` must open.
    pub fn new(arguments: &'a Arguments, default: Option<&'a Path>) -> Result<Self> {
        let mut options = arguments.flags.options();
        options.expect_missing_debug_files = arguments.as_llvm;
        let mut images = Self {
            arguments,
            options,
            default,
            opened: Vec::new(),
            by_name: HashMap::default(),
            by_file: HashMap::default(),
            warned: HashSet::default(),
        };
        default.map(|name| images.get(name)).transpose()?;
        Ok(images)
    }

    fn get(&mut self, name: &Path) -> Result<&Image> {
        if !self.by_name.contains_key(name.as_os_str()) {
            let (path, arch) = locate(name, &self.options)?;
            let mut options = self.options.clone();
            options.arch = arch.clone().or(options.arch);
            let index = *self.by_file.entry((path.canonicalize().unwrap_or(path.clone()), arch)).or_insert_with(|| {
                self.opened.push(Image::open(&path, &options).map_err(|error| error.to_string()));
                self.opened.len() - 1
            });
            self.by_name.insert(name.into(), index);
        }
        self.opened[self.by_name[name.as_os_str()]].as_ref().map_err(|message| anyhow::anyhow!("{message}"))
    }

    pub fn report_new_warnings(&mut self) {
        for warning in self.opened.iter().flatten().flat_map(Image::warnings) {
            if self.warned.insert(warning.clone()) {
                warn(warning);
            }
        }
    }

    /// A line that cannot be answered gets `??` and an error.
    pub fn answer<'l>(&'l mut self, line: &'l [u8]) -> Answer<'l> {
        let arguments = self.arguments;
        let request = Request::parse(line, self.default.is_some());
        let module = request.file.or(self.default);
        let text = String::from_utf8_lossy(request.address);
        let mut address = if let Ok(AddressSpec::Virtual(given)) = text.parse() { Some(given) } else { None };
        let found = module.context("the line names no file, and there is no --obj").and_then(|module| {
            let image = self.get(module)?;
            let located = || module.display().to_string();
            if request.kind == Kind::Code && text.starts_with(|first: char| !first.is_ascii_digit() && first != '(') {
                return Ok((by_name(arguments, image, &text).with_context(located)?, None));
            }
            let resolved = resolve(image, &text, arguments.relative_address).with_context(located)?;
            address.get_or_insert(resolved);
            let resolved = Address(resolved.0.wrapping_sub(arguments.adjust_vma.0));
            let probes = arguments.probes.then(|| Listing::at(image, resolved)).transpose()?;
            Ok((by_address(arguments, image, request.kind, resolved)?, probes))
        });
        let error = found.as_ref().err().map(|error| format!("{error:#}"));
        let (finding, probes) = found.unwrap_or_else(|_| match request.kind {
            Kind::Data => (Finding::Data(None, None), None),
            Kind::Frame => (Finding::Locals(Vec::new()), None),
            Kind::Code => (Finding::Code(vec![Shown::default()]), None),
        });
        Answer { module, address, finding, probes, error }
    }
}

fn frames(arguments: &Arguments, image: &Image, address: Address, with_inlines: bool) -> Result<Vec<Shown>> {
    let style = arguments.format.output_style;
    let is_short = arguments.format.functions == "short";
    let mut frames =
        if style == Style::Llvm && !is_short { image.frames(address)? } else { image.detailed_frames(address)? };
    for frame in frames.iter_mut().filter(|_| is_short) {
        frame.function = frame.declaration.name.take();
    }
    for frame in frames.iter_mut().filter(|_| arguments.format.functions != "linkage") {
        // Then only the debug information is asked, and not the symbol table.
        if frame.declaration.location.is_none() {
            frame.declaration.address = None;
        }
    }
    for name in frames.iter_mut().filter_map(|frame| frame.function.as_mut()) {
        if !arguments.format.no_demangle && image.undecorate(name) != name {
            *name = image.undecorate(name).to_owned();
        }
    }
    let kept = if with_inlines { frames.len() } else { 1 };
    if let Some(outermost) = frames.split_off(kept).pop() {
        // Like llvm-symbolizer: the innermost line, and the symbol's name unless in the manner of addr2line.
        if image.hides_inlining()? {
            frames[0] = outermost;
        } else if style != Style::Gnu && !is_short {
            frames[0].function = outermost.function;
            frames[0].declaration.address = outermost.declaration.address;
        }
    }
    let mut shown: Vec<Shown> = frames.into_iter().map(|frame| Shown { frame, is_approximate: false }).collect();
    let innermost = &mut shown[0];
    if arguments.skip_line_zero
        && innermost.frame.location.as_ref().is_some_and(|location| location.line == 0)
        && let Some(earlier) = last_line_before(image, address)?
    {
        innermost.frame.location = Some(earlier);
        innermost.is_approximate = true;
    }
    Ok(shown)
}

fn last_line_before(image: &Image, address: Address) -> Result<Option<Location>> {
    let Some(function) = image.symbol(address) else { return Ok(None) };
    Ok(image.lines(function.address..address)?.into_iter().map(|row| row.location).rfind(|location| location.line != 0))
}

fn by_address(arguments: &Arguments, image: &Image, kind: Kind, address: Address) -> Result<Finding> {
    Ok(match kind {
        Kind::Code => Finding::Code(frames(arguments, image, address, !arguments.no_inlines)?),
        Kind::Frame => Finding::Locals(image.locals(address)?),
        Kind::Data => {
            let mut symbol = image.symbol(address);
            if let Some(symbol) = symbol.as_mut().filter(|_| !arguments.format.no_demangle) {
                symbol.name = image.undecorate(&symbol.name).to_owned();
            }
            let declared = image.variable(symbol.as_ref().map_or(address, |symbol| symbol.address))?;
            let declared = declared.or_else(|| symbol.as_ref()?.file.as_deref().map(Location::in_file));
            Finding::Data(symbol, declared)
        }
    })
}

/// `text` is `SYMBOL` or `SYMBOL+OFFSET`.
fn by_name(arguments: &Arguments, image: &Image, text: &str) -> Result<Finding> {
    let with_offset = text.rsplit_once('+').and_then(|(name, offset)| Some((name, length(offset).ok()?)));
    let (name, offset) = with_offset.unwrap_or((text, Offset(0)));
    let symbols = image.symbols_named(name);
    ensure!(!symbols.is_empty(), "`{text}` is not a number, and no symbol has that name");
    let mut places = Vec::new();
    for symbol in symbols {
        let offset = if offset.0 < symbol.size { offset } else { Offset(0) };
        places.extend(frames(arguments, image, symbol.address + offset, false)?);
    }
    Ok(Finding::Named(name.to_owned(), places))
}
