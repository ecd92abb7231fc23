//! `probelink symbolize`

mod print;
mod request;

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use foldhash::{HashMap, HashSet};
use print::{Answer, Finding, Format, Printer, Style};
use probelink_files::{check_text, without_mark};
use probelink_query::{Address, AddressSpec, Frame, Image, Location};
use request::{Kind, Request};

use crate::list::entries::Listing;
use crate::options::ImageFlags;
use crate::output::{self, Out, report_error, warn};
use crate::query::resolve;

const MAX_LINE: u64 = 64 << 10;
/// More input at once gives closer addresses, and more answers to hold.
const BATCH_BYTES: usize = 128 << 10;

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Arguments {
    /// The image, for lines that name none
    #[arg(short = 'e', long, alias = "exe", value_name = "IMAGE")]
    obj: Option<PathBuf>,
    /// Show one frame for each address
    #[arg(long, overrides_with = "inlines")]
    no_inlines: bool,
    #[arg(short, long, alias = "inlining", hide = true)]
    inlines: bool,
    /// Take addresses as distances from the image's base
    #[arg(long)]
    relative_address: bool,
    /// Also show the DTrace sites and pseudo probes at each address
    #[arg(long)]
    probes: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    flags: ImageFlags,
    /// `[CODE|DATA] [FILE] ADDRESS`, where an address is a number or (SECTION)(+OFFSET) [default: standard input]
    #[arg(value_name = "ADDRESS")]
    requests: Vec<OsString>,
}

/// Each image is opened once, however many lines name it and however they spell its path.
struct Images<'a> {
    arguments: &'a Arguments,
    opened: Vec<Result<Image, String>>,
    by_path: HashMap<OsString, usize>,
    warned: HashSet<String>,
}

impl Images<'_> {
    fn get(&mut self, path: &Path) -> Result<&Image> {
        if !self.by_path.contains_key(path.as_os_str()) {
            let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
            let index = *self.by_path.entry(real.into()).or_insert_with(|| {
                self.opened.push(self.arguments.flags.open(path).map_err(|error| error.to_string()));
                self.opened.len() - 1
            });
            self.by_path.insert(path.into(), index);
        }
        self.opened[self.by_path[path.as_os_str()]].as_ref().map_err(|message| anyhow::anyhow!("{message}"))
    }

    fn report_new_warnings(&mut self) {
        let all = self.opened.iter().flatten().flat_map(Image::warnings);
        all.filter(|warning| self.warned.insert(warning.clone())).for_each(warn);
    }

    fn find(arguments: &Arguments, image: &Image, kind: Kind, address: Address) -> Result<Finding> {
        let style = arguments.format.output_style;
        let mut frames = match kind {
            Kind::Code if style == Style::Llvm => image.frames(address)?,
            Kind::Code => image.detailed_frames(address)?,
            Kind::Frame => bail!("FRAME requests, for local variables, are not supported"),
            Kind::Data => {
                let symbol = image.symbol(address);
                let declared = image.variable(symbol.as_ref().map_or(address, |symbol| symbol.address))?;
                let by_symbol = || symbol.as_ref()?.file.as_deref().map(Location::in_file);
                let declared = declared.or_else(by_symbol);
                return Ok(Finding::Data(symbol, declared));
            }
        };
        if arguments.no_inlines && frames.len() > 1 {
            let outermost = frames.drain(1..).next_back().unwrap_or_default();
            // Like llvm-symbolizer: the innermost line, and the symbol's name unless in the manner of addr2line.
            if style != Style::Gnu {
                (frames[0].function, frames[0].declaration.address) =
                    (outermost.function, outermost.declaration.address);
            }
        }
        Ok(Finding::Code(frames))
    }

    /// A line that cannot be answered gets `??` and an error.
    fn answer<'l>(&'l mut self, line: &'l [u8]) -> Answer<'l> {
        let arguments = self.arguments;
        let request = Request::parse(line, arguments.obj.is_some());
        let (module, text) = (request.file.or(arguments.obj.as_deref()), String::from_utf8_lossy(request.address));
        let mut address = if let Ok(AddressSpec::Virtual(given)) = text.parse() { Some(given) } else { None };
        let found = module.context("the line names no file, and there is no --obj").and_then(|module| {
            let image = self.get(module)?;
            let resolved =
                resolve(image, &text, arguments.relative_address).with_context(|| module.display().to_string())?;
            address.get_or_insert(resolved);
            let probes = arguments.probes.then(|| Listing::at(image, resolved)).transpose()?;
            Ok((Self::find(arguments, image, request.kind, resolved)?, probes))
        });
        let error = found.as_ref().err().map(|error| format!("{error:#}"));
        let unknown = || match request.kind {
            Kind::Data => (Finding::Data(None, None), None),
            _ => (Finding::Code(vec![Frame::default()]), None),
        };
        let (finding, probes) = found.unwrap_or_else(|_| unknown());
        Answer { module, address, finding, probes, error }
    }
}

/// Answers `lines` in the order of their addresses, which keeps the tables in the processor's cache, and prints the
/// answers in the order of the lines.
fn respond(
    images: &mut Images,
    printer: &mut Printer,
    lines: &[&[u8]],
    text: &mut Vec<u8>,
    out: &mut Out,
) -> Result<()> {
    let style = images.arguments.format.output_style;
    let mut order: Vec<usize> = (0..lines.len()).collect();
    order.sort_unstable_by_key(|&index| (lines[index].len(), lines[index]));
    let mut answers = vec![(0..0, None); lines.len()];
    text.clear();
    for index in order {
        let (start, answer) = (text.len(), images.answer(lines[index]));
        match style {
            Style::Json => output::json(text, &printer.json(&answer))?,
            _ => printer.text(&answer, text)?,
        }
        // A blank line still gets an answer, since a program at the other end of a pipe waits for one.
        let error = answer.error.filter(|_| style != Style::Json && !is_blank(lines[index]));
        answers[index] = (start..text.len(), error);
    }
    for (range, error) in answers {
        error.into_iter().for_each(report_error);
        out.write_all(&text[range])?;
    }
    images.report_new_warnings();
    Ok(out.flush()?)
}

fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii().is_empty()
}

fn split_lines(batch: &[u8]) -> Result<Vec<&[u8]>> {
    let lines: Vec<&[u8]> = batch.split_inclusive(|&byte| byte == b'\n').map(without_mark).collect();
    let fits = |line: &&[u8]| line.len() as u64 <= MAX_LINE;
    ensure!(lines.iter().all(fits), "a line is longer than the limit of 64 KiB");
    check_text(batch)?;
    let is_single = |line: &&[u8]| !line.trim_ascii().contains(&b'\r');
    ensure!(lines.iter().all(is_single), "its lines end in CR alone; save it with LF or CRLF");
    Ok(lines)
}

fn serve(images: &mut Images, printer: &mut Printer, out: &mut Out) -> Result<()> {
    let mut input = BufReader::with_capacity(BATCH_BYTES, io::stdin().lock());
    let (mut batch, mut text) = (Vec::new(), Vec::new());
    let mut warned_of_blank = false;
    loop {
        // Only the first line is waited for. The others have arrived with it.
        batch.clear();
        if input.by_ref().take(MAX_LINE + 1).read_until(b'\n', &mut batch).context("standard input")? == 0 {
            return Ok(());
        }
        let arrived = input.buffer().iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        batch.extend_from_slice(&input.buffer()[..arrived]);
        input.consume(arrived);
        let lines = split_lines(&batch).context("standard input")?;
        if !warned_of_blank && lines.iter().any(|line| is_blank(line)) {
            warn("standard input: a blank line gets an empty answer of its own");
            warned_of_blank = true;
        }
        respond(images, printer, &lines, &mut text, out)?;
    }
}

pub fn run(arguments: &Arguments, out: &mut Out) -> Result<()> {
    let mut images = Images { arguments, opened: Vec::new(), by_path: HashMap::default(), warned: HashSet::default() };
    let (mut printer, lines) = (Printer::new(&arguments.format), arguments.requests.iter().map(|word| word.as_bytes()));
    if let Some(path) = &arguments.obj {
        images.get(path)?;
    }
    if arguments.requests.is_empty() {
        serve(&mut images, &mut printer, out)?;
    } else if arguments.format.output_style == Style::Json {
        output::json(out, &lines.map(|line| printer.json(&images.answer(line))).collect::<Vec<_>>())?;
    } else {
        respond(&mut images, &mut printer, &lines.collect::<Vec<_>>(), &mut Vec::new(), out)?;
    }
    images.report_new_warnings();
    // Freeing the parsed debug information takes longer than the exit that follows.
    std::mem::forget(images);
    Ok(())
}
