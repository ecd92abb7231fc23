//! What a linker's command line says of inputs and the output, in any syntax.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use probelink_files::directory_of;

use crate::command::arguments::{Arguments, ResponseFiles};

/// An input as arguments and objects name it.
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

#[derive(Debug, Clone, Default)]
pub(crate) struct Invocation {
    /// The user's own command, with nothing of ours in it.
    pub users_arguments: Vec<OsString>,
    pub response_files: ResponseFiles,
    pub output: PathBuf,
    /// False if `output` is only the default name, which a linker script can change.
    pub names_output: bool,
    /// False for `-r`, whose sites wait for the final link, and for the other modes that write no image.
    pub makes_image: bool,
    pub inputs: Vec<InputName>,
    /// The operands of `-L`.
    pub library_directories: Vec<PathBuf>,
    /// The directory to which the linker changes before it opens any file.
    pub working_directory: Option<PathBuf>,
    /// Whether an option reads a pipe, which would be empty in a second run of the linker.
    pub reads_pipe: bool,
    /// Whether the user asks for something that only their own command gives, such as a printed map or a reproducer.
    /// That command then runs first.
    pub needs_users_run: bool,
    /// Whether the image depends on the path of the output, so that the linker cannot write it somewhere else.
    pub needs_real_output: bool,
    /// What the linker calls an LTO object that it does not keep.
    pub unnamed_lto_object: &'static str,
}

/// Whether a file can have this path. Permissions are not looked at.
pub(crate) fn can_be_a_file(path: &Path) -> bool {
    !path.is_dir() && directory_of(path).is_dir()
}

impl Invocation {
    /// That of a link with these arguments, before they have been read.
    pub fn new(arguments: &Arguments) -> Self {
        Self {
            users_arguments: arguments.for_linker(),
            response_files: arguments.style,
            unnamed_lto_object: "/tmp/lto.o",
            ..Self::default()
        }
    }

    /// If it cannot, the linker's own message says best what is wrong.
    pub fn can_write_output(&self) -> bool {
        can_be_a_file(&self.output)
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
