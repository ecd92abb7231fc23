//! An image's bytes and headers.

use std::path::{Path, PathBuf};

use probelink_formats::FileKind;
use probelink_formats::dxil::Container;
use probelink_formats::macho::{Cpu, MachO};

use crate::debug::msf::is_pdb;
use crate::debug_file::file_of_bundle;
use crate::error::{Cause, Error, Fallible};
use crate::options::OpenOptions;
use crate::store::{Store, slice_for};

pub(crate) struct ImageFile<'a> {
    pub store: &'a Store,
    pub path: PathBuf,
    pub options: OpenOptions,
    /// The slice, in a universal file.
    pub bytes: &'a [u8],
    /// None for a shader.
    pub file: Option<object::File<'a>>,
    pub macho: Option<MachO<'a>>,
}

fn cpu_named(name: Option<&str>) -> Fallible<Option<Cpu>> {
    name.map(|name| Cpu::from_name(name).ok_or_else(|| Cause(format!("unknown architecture {name}")))).transpose()
}

impl<'a> ImageFile<'a> {
    pub fn open(store: &'a Store, path: &Path, options: &OpenOptions) -> Result<Self, Error> {
        let path = file_of_bundle(path);
        let bytes = store.files.map(&path)?;
        let mut image = Self { store, options: options.clone(), bytes, path, file: None, macho: None };
        if !Container::is_one(bytes) && !is_pdb(bytes) {
            image.parse().map_err(|cause| cause.of(&image.path))?;
        }
        Ok(image)
    }

    fn parse(&mut self) -> Fallible<()> {
        let wanted = cpu_named(self.options.arch.as_deref())?;
        if FileKind::of(self.bytes) == FileKind::Fat {
            let cpu = if wanted.is_some() { wanted } else { cpu_named(self.options.default_arch.as_deref())? };
            self.bytes = slice_for(self.bytes, cpu)?;
        }
        match FileKind::of(self.bytes) {
            FileKind::Archive | FileKind::Bitcode | FileKind::Other => {
                return Err(Cause::new("not a Mach-O, ELF, PE or XCOFF image, nor a shader"));
            }
            FileKind::MachO => self.macho = Some(MachO::parse(self.bytes)?),
            _ => {}
        }
        if let Some((found, wanted)) = self.macho.as_ref().map(MachO::cpu).zip(wanted)
            && !found.same_family(wanted)
        {
            return Err(Cause(format!("the image is for {found}, not {wanted}")));
        }
        self.file = Some(object::File::parse(self.bytes)?);
        Ok(())
    }
}
