//! Gives the files of a link their names. Each appears whole, and the image appears last.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use probelink::Streams;
use probelink_files::{At, Files, directory_of, os, put_in_place, write_whole};
use probelink_formats::{FormatError, IMAGE_ID_FILE, image_id};

use crate::error::Error;
use crate::format::{Finished, Format, SideFile};
use crate::output::scratch::Scratch;
use crate::output::scratch_paths::ScratchPaths;
use crate::output::watch::possible_images;
use crate::warning::Warning;

/// What a link has published.
pub(crate) struct Product {
    pub output: PathBuf,
    pub warnings: Vec<Warning>,
}

pub(crate) fn image<'a>(
    format: &impl Format<'a>,
    scratch: &Scratch,
    finished: &Finished,
    mut warnings: Vec<Warning>,
    profile_directory: Option<&Path>,
) -> Result<Product, Error> {
    refresh_copy_of_image(scratch, finished)?;
    side_files(format, scratch)?;
    profile(profile_directory, &finished.streams)?;
    if let Some(directory) = profile_directory {
        name_image_of_streams(directory, &finished.path)?;
    }
    let output = scratch.destination();
    put_in_place(&finished.path, &output).at(&output)?;
    for warning in &mut warnings {
        let message = scratch.paths().remove_from(warning.message.as_bytes());
        warning.message = String::from_utf8_lossy(&message).into_owned();
    }
    Ok(Product { output, warnings })
}

/// A linker that is asked to force the ending `.exe` writes its image under both names.
fn refresh_copy_of_image(scratch: &Scratch, finished: &Finished) -> Result<(), Error> {
    let [image, copy] = possible_images(scratch.image());
    if image.exists() && copy.exists() {
        fs::copy(&finished.path, &copy).at(&copy)?;
    }
    Ok(())
}

/// For a linker that has done something else, such as print its version or write bitcode.
pub(crate) fn without_image<'a>(
    format: &impl Format<'a>,
    scratch: &Scratch,
    profile_directory: Option<&Path>,
) -> Result<Product, Error> {
    side_files(format, scratch)?;
    profile(profile_directory, &Streams::default())?;
    let output = scratch.destination();
    if let Some(written) = scratch.written_output() {
        put_in_place(&written, &output).at(&output)?;
    }
    Ok(Product { output, warnings: Vec::new() })
}

/// The two files have the names that dsymutil gives them.
pub(crate) fn profile(directory: Option<&Path>, streams: &Streams) -> Result<(), Error> {
    let Some(directory) = directory else { return Ok(()) };
    fs::create_dir_all(directory).at(directory)?;
    let old_id = directory.join(IMAGE_ID_FILE);
    if old_id.exists() {
        fs::remove_file(&old_id).at(&old_id)?;
    }
    write_whole(&directory.join("pseudo_probes"), &streams.records)?;
    Ok(write_whole(&directory.join("pseudo_probe_descs"), &streams.descriptors)?)
}

/// Nothing in the streams says of which build they are.
fn name_image_of_streams(directory: &Path, image: &Path) -> Result<(), Error> {
    let files = Files::default();
    let file = object::File::parse(files.map(image)?).map_err(FormatError::from).at(image)?;
    if let Some(id) = image_id(&file).at(image)? {
        write_whole(&directory.join(IMAGE_ID_FILE), (hex::encode(id) + "\n").as_bytes())?;
    }
    Ok(())
}

fn side_files<'a>(format: &impl Format<'a>, scratch: &Scratch) -> Result<(), Error> {
    for SideFile { path, contents } in format.side_files(scratch)? {
        match path {
            // A linker writes through a symbolic link, where a rename would replace the link.
            Some(path) if path.is_symlink() => fs::write(&path, contents).at(&path)?,
            Some(path) => write_whole(&path, &contents)?,
            // The user has asked the linker to print this.
            None => io::stdout().write_all(&contents).at(os::STANDARD_OUTPUT.as_ref())?,
        }
    }
    // Linkers name some files after the output, as for `-save-temps`.
    let directory = directory_of(scratch.image());
    let written = scratch.written_output();
    for entry in directory.read_dir().at(directory)? {
        let entry = entry.at(directory)?;
        let is_image = entry.path() == scratch.image() || Some(entry.path()) == written;
        if !is_image {
            move_out(&entry.path(), &format.invocation().output.with_file_name(entry.file_name()), scratch.paths())?;
        }
    }
    Ok(())
}

fn move_out(from: &Path, to: &Path, paths: &ScratchPaths) -> Result<(), Error> {
    if from.is_dir() {
        fs::create_dir_all(to).at(to)?;
        for entry in from.read_dir().at(from)? {
            let entry = entry.at(from)?;
            move_out(&entry.path(), &to.join(entry.file_name()), paths)?;
        }
        return Ok(());
    }
    let bytes = fs::read(from).at(from)?;
    let is_text = !bytes.contains(&0);
    if is_text && paths.are_in(&bytes) {
        return Ok(write_whole(to, &paths.remove_from(&bytes))?);
    }
    Ok(put_in_place(from, to).at(to)?)
}
