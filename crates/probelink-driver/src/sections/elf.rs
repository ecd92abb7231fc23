//! ld.lld and GNU ld. Both keep unused descriptors; lld keeps duplicates after ThinLTO, and GNU ld can collect needed ones.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use probelink::Streams;
use probelink::section_names::{DESCRIPTORS, RECORDS};
use probelink_files::{At, Files, path_of};
use probelink_formats::FileKind;
use probelink_formats::elf::Elf;

use super::{Traced, conclude};
use crate::inputs::Inputs;
use crate::process::{Messages, Runner};
use crate::{Error, Job, Outcome};

/// Flags whose operand is the next word and could be mistaken for an input or a flag.
const WITH_OPERAND: &str = "-Map -T -R -e -u -m -z -y -h -soname -rpath -plugin -mllvm --just-symbols --dependency-file -dynamic-linker -flavor";

pub(crate) struct Invocation {
    output: PathBuf,
    relocatable: bool,
    files: Vec<PathBuf>,
    folders: Vec<PathBuf>,
    libraries: Vec<OsString>,
}

pub(crate) fn parse(words: &[OsString]) -> Invocation {
    let mut found = Invocation {
        output: "a.out".into(),
        relocatable: false,
        files: Vec::new(),
        folders: Vec::new(),
        libraries: Vec::new(),
    };
    let mut words = words.iter().map(|word| word.as_bytes());
    while let Some(word) = words.next() {
        let mut operand = |short: &str, long: &str| {
            if word == short.as_bytes() || word == long.as_bytes() {
                return words.next();
            }
            let joined = word.strip_prefix(long.as_bytes()).and_then(|rest| rest.strip_prefix(b"="));
            let other_flag = ["-orphan-", "-oformat", "-omagic", "-opt-", "-optimize-", "-lto-"]
                .iter()
                .any(|flag| word.starts_with(flag.as_bytes()));
            joined.or(word.strip_prefix(short.as_bytes()).filter(|_| !other_flag))
        };
        if let Some(path) = operand("-o", "--output") {
            found.output = path_of(path).into();
        } else if let Some(path) = operand("-L", "--library-path") {
            found.folders.push(path_of(path).into());
        } else if let Some(name) = operand("-l", "--library") {
            found.libraries.push(path_of(name).into());
        } else if WITH_OPERAND.split(' ').any(|flag| flag.as_bytes() == word) {
            words.next();
        } else if !word.starts_with(b"-") {
            found.files.push(path_of(word).into());
        }
        found.relocatable |= matches!(word, b"-r" | b"-i" | b"-Ur" | b"--relocatable");
    }
    found
}

impl Invocation {
    /// An archive that a shared library hides does no harm here, since none of its records is in the image.
    fn inputs(&self) -> Vec<PathBuf> {
        let find = |name: &OsString| {
            let exact = name.as_bytes().strip_prefix(b":").map(|exact| OsStr::from_bytes(exact).to_owned());
            let file = exact.unwrap_or_else(|| OsString::from_iter(["lib".as_ref(), name.as_os_str(), ".a".as_ref()]));
            self.folders.iter().map(|folder| folder.join(&file)).find(|path| path.is_file())
        };
        self.files.iter().cloned().chain(self.libraries.iter().filter_map(find)).collect()
    }
}

pub(crate) fn link(job: &Job) -> Result<Outcome, Error> {
    let invocation = parse(&job.arguments.words);
    let output = &invocation.output;
    if invocation.relocatable || invocation.files.is_empty() && invocation.libraries.is_empty() {
        return job.unchanged(output);
    }
    let mut runner = Runner::new(job)?;
    runner.run(&job.arguments.words, Messages::Shown)?;
    let mut repair = || {
        let files = Files::default();
        let bytes = if output.is_file() { files.map(output)? } else { &[] };
        let image = (FileKind::of(bytes) == FileKind::Elf).then(|| Elf::parse(bytes)).transpose().at(output)?;
        let section = |name| image.as_ref().map_or(Ok(None), |image| image.section_named(name)).at(output);
        let (records, descriptors) = (section(RECORDS)?, section(DESCRIPTORS)?);
        let (Some(image), Some(_)) = (&image, records.or(descriptors)) else {
            return job.write_profile(&Streams::default()).map(|()| Vec::new());
        };
        let mut inputs = Inputs::new(&files, None);
        inputs.open(&invocation.inputs())?;
        inputs.read(|probes| probes.pseudo);
        let traced = Traced::new(output, records.unwrap_or_default(), image.byte_order(), &inputs)?;
        let warnings = traced.finish(job, output, descriptors.unwrap_or_default(), |exact| {
            Ok(image.with_section(DESCRIPTORS, exact).at(output)?)
        })?;
        runner.check().map(|()| warnings)
    };
    conclude(output, repair())
}
