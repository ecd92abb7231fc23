//! How to open an image.

use std::path::PathBuf;

use crate::debug::paths::by_build_id;

/// How to open an image. Start from `OpenOptions::default()`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct OpenOptions {
    /// The slice of a universal file, as `-arch` spells it.
    pub arch: Option<String>,
    /// The dSYM, if it is not beside the image.
    pub dsym: Option<PathBuf>,
    /// The slice to take if the file is universal and `arch` is not set. Other files take no notice of it.
    pub default_arch: Option<String>,
    /// The PDB of a Windows image or a shader, or its directory, if it is not beside the image.
    pub pdb: Option<PathBuf>,
    /// The package of split DWARF, if it is not beside the image.
    pub dwp: Option<PathBuf>,
    /// Where separate debug files are, by build id or by the image's path. The default is `/usr/lib/debug`.
    pub debug_folders: Vec<PathBuf>,
    /// Do not warn when the file of a `.gnu_debuglink` is nowhere, as is usual for a system's libraries.
    pub expect_missing_debug_files: bool,
    /// The directory of the files `pseudo_probes` and `pseudo_probe_descs`, which then stand for the image's streams.
    pub profile_dir: Option<PathBuf>,
}

impl OpenOptions {
    /// The file in [`debug_folders`](Self::debug_folders) for a build id in hex.
    pub fn file_of_build_id(&self, id: &str) -> Option<PathBuf> {
        let is_hex = id.bytes().all(|byte| byte.is_ascii_hexdigit());
        by_build_id(&id.to_ascii_lowercase(), &self.debug_folders).into_iter().find(|path| is_hex && path.is_file())
    }
}
