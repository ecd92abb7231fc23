//! lld-link. Its `/opt:ref` deletes every descriptor, since nothing refers to one, and clang 22's are never deduplicated.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use probelink::comdat::pseudo::ByteOrder;
use probelink::section_names::{DESCRIPTORS, RECORDS};
use probelink_files::{At, Files, path_of};
use probelink_formats::pe::{Pe, discardable_object};

use super::{Traced, conclude};
use crate::inputs::Inputs;
use crate::process::{Messages, Runner};
use crate::scratch::Scratch;
use crate::{Error, Job, Outcome};

/// A descriptor with no name, outside any COMDAT. It makes the linker create the section, and is then taken out.
const PLACEHOLDER: [u8; 17] = *b"probelink:unused\0";
/// Flags that name or ask for files other than the image.
const SIDE_OUTPUTS: [&str; 10] =
    ["out", "pdb", "debug", "implib", "map", "lldmap", "manifest", "manifestfile", "reproduce", "output-def"];

#[derive(Default)]
pub(crate) struct Invocation {
    output: Option<PathBuf>,
    is_library_tool: bool,
    extension: Option<&'static str>,
    files: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

/// The lower-case name and the value of `/name:value` or `-name:value`. An absolute path is no flag.
fn flag(word: &OsString) -> Option<(String, &[u8])> {
    let [b'/' | b'-', rest @ ..] = word.as_bytes() else { return None };
    let mut parts = rest.splitn(2, |&byte| byte == b':');
    let name = parts.next().filter(|name| !name.contains(&b'/') && !name.contains(&b'.'))?;
    Some((String::from_utf8_lossy(name).to_ascii_lowercase(), parts.next().unwrap_or_default()))
}

pub(crate) fn parse(words: &[OsString]) -> Invocation {
    let mut found = Invocation::default();
    for word in &words[if words.first().is_some_and(|first| first == "-flavor") { words.len().min(2) } else { 0 }..] {
        match flag(word).as_ref().map(|(name, value)| (name.as_str(), path_of(value))) {
            Some(("out", path)) => found.output = Some(path.into()),
            Some(("libpath", path)) => found.folders.push(path.into()),
            Some(("defaultlib" | "wholearchive", path)) => found.files.push(path.into()),
            Some(("lib", _)) => found.is_library_tool = true,
            Some(("dll", _)) => found.extension = Some("dll"),
            Some(("driver", _)) => found.extension = Some("sys"),
            Some(_) => {}
            None => found.files.push(word.into()),
        }
    }
    found
}

impl Invocation {
    fn output(&self) -> PathBuf {
        let first = self.files.first().map_or(Path::new("a"), PathBuf::as_path);
        self.output.clone().unwrap_or_else(|| first.with_extension(self.extension.unwrap_or("exe")))
    }

    fn inputs(&self) -> Vec<PathBuf> {
        let listed = std::env::var_os("LIB").unwrap_or_default();
        let listed = listed.as_bytes().split(|&byte| byte == b';').map(path_of);
        let folders: Vec<&Path> =
            [Path::new("")].into_iter().chain(self.folders.iter().map(PathBuf::as_path)).chain(listed).collect();
        let find = |file: &PathBuf| {
            let mut paths =
                folders.iter().flat_map(|folder| [folder.join(file), folder.join(file).with_added_extension("lib")]);
            paths.find(|path| path.is_file())
        };
        self.files.iter().filter_map(find).collect()
    }
}

/// The descriptors of code that only the linker has seen, from a link that collects nothing.
fn harvest<'f>(job: &Job, runner: &mut Runner, scratch: &Scratch, files: &'f Files) -> Result<&'f [u8], Error> {
    let is_side_output = |word: &&OsString| flag(word).is_some_and(|(name, _)| SIDE_OUTPUTS.contains(&name.as_str()));
    let mut words: Vec<OsString> = job.arguments.words.iter().filter(|word| !is_side_output(word)).cloned().collect();
    // lld-link applies /opt in order, and dead code may need symbols that nothing defines.
    words.extend([
        "/opt:noref,noicf".into(),
        "/force:unresolved".into(),
        OsString::from_iter(["/out:".as_ref(), scratch.image().as_os_str()]),
    ]);
    runner.repeat(&words)?;
    let image = Pe::parse(files.map(scratch.image())?).at(scratch.image())?;
    Ok(image.section_named(DESCRIPTORS).at(scratch.image())?.unwrap_or_default())
}

pub(crate) fn link(job: &Job) -> Result<Outcome, Error> {
    let (invocation, files) = (parse(&job.arguments.words), Files::default());
    let (output, mut inputs) = (&invocation.output(), Inputs::new(&files, None));
    inputs.open(&invocation.inputs())?;
    inputs.units.iter().filter(|unit| !unit.is_lazy()).try_for_each(|unit| unit.probes.clone().map(drop))?;
    if invocation.is_library_tool || !inputs.units.iter().any(|unit| unit.probes().pseudo) {
        return job.unchanged(output);
    }
    let (mut runner, scratch) = (Runner::new(job)?, Scratch::new(output)?);
    let placeholder = scratch.path("descriptors.obj");
    std::fs::write(&placeholder, discardable_object(DESCRIPTORS, &PLACEHOLDER)).at(output)?;
    let words = [&job.arguments.words[..], &[placeholder.into()]].concat();
    let running = runner.start(&words, Messages::Shown)?;
    inputs.read(|probes| probes.pseudo);
    runner.wait(running)?;

    let mut repair = || {
        let image = Pe::parse(files.map(output)?).at(output)?;
        let section = |name| image.section_named(name).map(Option::unwrap_or_default).at(output);
        let (records, mut present) = (section(RECORDS)?, section(DESCRIPTORS)?.to_vec());
        let traced = Traced::new(output, records, ByteOrder::Little, &inputs)?;
        if let Some(at) = memchr::memmem::rfind(&present, &PLACEHOLDER) {
            present.drain(at..at + PLACEHOLDER.len());
        }
        if !traced.unknown.is_empty() {
            present.extend_from_slice(harvest(job, &mut runner, &scratch, &files)?);
        }
        let warnings =
            traced.finish(job, output, &present, |exact| Ok(image.with_section(DESCRIPTORS, exact).at(output)?))?;
        runner.check().map(|()| warnings)
    };
    conclude(output, repair())
}
