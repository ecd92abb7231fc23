//! ELF and PE links: link, trace, judge, rewrite, verify.
//!
//! Probes live in sections that are not loaded, so the linker runs on the user's own arguments, and its image is
//! repaired afterwards. Records have no relocations, so those in the image are byte for byte those of some input. That
//! [traces](trace) them to their objects without a map, and the image's symbols and code [judge](winners) which of them
//! describe a function that is there. SystemTap's [notes] are mended in the same step.

pub(crate) mod coff;
mod compiled;
pub(crate) mod gnu;
mod image;
mod lto;
mod notes;
mod pseudo;
pub(crate) mod script;
mod search;
mod trace;
mod winners;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use compiled::Compiled;
use image::Image;
use probelink::Streams;
use probelink::section_names::{DESCRIPTORS, RECORDS};
use probelink_files::{At, Draft, Files};
use probelink_query::CheckOptions;
use pseudo::ExactStreams;
use search::{Request, Search};

use crate::inputs::Inputs;
use crate::job::{Ending, Job};
use crate::scratch::apply_edits;
use crate::stamp::Stamp;
use crate::{Dialect, Error, Warning, verify, zig};

/// What a linker's arguments say, whatever its dialect.
#[derive(Default)]
pub(crate) struct Invocation {
    /// Where the image may appear. There are several if the default name depends on the format or on the inputs.
    outputs: Vec<PathBuf>,
    requests: Vec<Request>,
    folders: Vec<PathBuf>,
    sysroot: Option<PathBuf>,
    /// False for the modes that write no image.
    makes_image: bool,
    /// Whether the symbol table may lack functions that are in the image.
    hides_symbols: bool,
    /// Whether the linker drops dead sections.
    collects_garbage: bool,
    /// Whether a strong definition can lose to another.
    allows_duplicates: bool,
    /// Whether the linker may be GNU ld, which for PE drops records whose functions it keeps.
    may_be_gnu_ld: bool,
}

impl Invocation {
    fn read(job: &Job, dialect: Dialect) -> Result<Self, Error> {
        let words = &job.arguments.words;
        Ok(match dialect {
            Dialect::LldLink => {
                // lld-link takes more arguments from the environment, before and after the others.
                let [before, after] = [job.host.variable("LINK")?, job.host.variable("_LINK_")?]
                    .map(|text| text.map_or(Vec::new(), |text| job.arguments.quoting.split(text.as_encoded_bytes())));
                coff::Options::parse(&[&before[..], words, &after].concat()).into_invocation(job.host.variable("LIB")?)
            }
            Dialect::Zig => {
                let command = zig::Command::parse(words);
                let invocation = gnu::Options::parse(&command.linker_words, false).into_invocation();
                // zig does so unasked when it optimises.
                Self { makes_image: command.links, collects_garbage: true, ..invocation }
            }
            _ => gnu::Options::parse(words, dialect == Dialect::Gnu).into_invocation(),
        })
    }
}

pub(crate) fn link(job: &Job, dialect: Dialect) -> Result<Ending, Error> {
    let invocation = &Invocation::read(job, dialect)?;
    let usual_output = invocation.outputs.first().map_or(Path::new("a.out"), PathBuf::as_path);
    if !invocation.makes_image {
        return job.unchanged(usual_output);
    }
    let stamps: Vec<_> = invocation.outputs.iter().map(|path| (path, Stamp::of(path))).collect();
    let written = || stamps.iter().find(|(path, before)| Stamp::is_new(path, *before)).map(|(path, _)| path.as_path());

    let files = Files::default();
    let inputs = Inputs::new(&files, None);
    let mut search = Search::new(invocation, &inputs);
    let result = job.host.run_while(job.command(job.own_arguments()), |_| search.prepare()).and_then(|compiled| {
        match written() {
            Some(output) => repair(job, output, &mut search, compiled),
            None => job.write_profile(&Streams::default()).map(|()| Vec::new()),
        }
    });
    // A linker that fails by itself decides what it leaves.
    if let (Err(error), Some(output)) = (&result, written())
        && !matches!(error, Error::LinkerFailed(status) if status.code().is_some())
    {
        _ = std::fs::remove_file(output);
    }
    let output = written().unwrap_or(usual_output).to_owned();
    job.release(search);
    job.release(inputs);
    job.release(files);
    Ok(Ending::Linked { output, warnings: result? })
}

/// `compiled` are the objects with probes, if they were read while the linker ran.
fn repair<'i, 'a>(
    job: &Job,
    output: &Path,
    search: &mut Search<'_, 'i, 'a>,
    compiled: Option<Vec<Compiled<'i, 'a>>>,
) -> Result<Vec<Warning>, Error> {
    let files = Files::default();
    let mut warnings = Vec::new();
    let mut streams = ExactStreams::default();
    if let Some(mut image) = Image::parse(output, files.map(output)?)? {
        if let Some(exact) = pseudo::exact_streams(job, &image, search, compiled, &mut warnings)? {
            streams = exact;
            image.set_section(RECORDS, Cow::Borrowed(&streams.records))?;
            image.set_section(DESCRIPTORS, Cow::Borrowed(&streams.descriptors))?;
        }
        notes::repair(&mut image, search)?;
        if image.has_probes() {
            verify_and_publish(job, &image, &mut warnings)?;
        }
    }
    job.write_streams(&streams.records, &streams.descriptors)?;
    job.host.check_cancelled()?;
    Ok(warnings)
}

fn verify_and_publish(job: &Job, image: &Image, warnings: &mut Vec<Warning>) -> Result<(), Error> {
    let output = image.path;
    let files = Files::default();
    let mut options = CheckOptions::default();
    options.allow_unused_descriptors = job.link.options.keep_unused_descriptors;
    if !image.is_changed() {
        return verify::verify(image.bytes(), output, options, &files, warnings).map(drop);
    }
    let draft = Draft::new(output)?;
    let rewrite = || apply_edits(draft.file(), &image.rewritten().at(output)?).at(output);
    tracing::debug_span!("rewrite").in_scope(rewrite)?;
    verify::verify(files.map(draft.path())?, output, options, &files, warnings)?;
    job.host.check_cancelled()?;
    Ok(draft.publish()?)
}
