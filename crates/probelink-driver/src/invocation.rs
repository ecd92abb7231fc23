//! What a linker's command line says of inputs and the output, in any dialect.

use std::ffi::OsString;
use std::path::PathBuf;

use probelink_files::directory_of;

use crate::arguments::Quoting;

/// An input as arguments, scripts and objects name it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum InputName {
    File(PathBuf),
    /// An object between `--start-lib` and `--end-lib`, which is loaded like an archive member.
    LazyFile(PathBuf),
    /// The operand of `-l`.
    Library {
        name: OsString,
        is_static: bool,
    },
    Framework(OsString),
}

#[derive(Debug, Default)]
pub(crate) struct Invocation {
    /// The arguments of a link that the pass has no part in.
    pub bare_arguments: Vec<OsString>,
    pub output: PathBuf,
    /// False for `-r`, whose sites wait for the final link, and for the other modes that write no image.
    pub makes_image: bool,
    pub inputs: Vec<InputName>,
    /// The operands of `-L`.
    pub library_directories: Vec<PathBuf>,
    /// Whether the linker may remove the old output when it fails, as GNU ld does.
    pub may_remove_output: bool,
    /// What the linker calls an LTO object that it does not keep.
    pub unnamed_lto_object: &'static str,
    /// How it would read a response file.
    pub quoting: Quoting,
}

impl Invocation {
    /// If not, the linker itself says best what is wrong.
    pub fn can_write_output(&self) -> bool {
        !self.output.is_dir() && directory_of(&self.output).is_dir()
    }

    pub fn output_is_an_input(&self) -> bool {
        let is_output = |input: &InputName| match input {
            InputName::File(path) if path.file_name() == self.output.file_name() => {
                same_file::is_same_file(path, &self.output).is_ok_and(|same| same)
            }
            _ => false,
        };
        self.output.is_file() && self.inputs.iter().any(is_output)
    }
}
