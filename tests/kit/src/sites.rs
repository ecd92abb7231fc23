//! Objects with any number of sites, made without a compiler.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use object::write::{MachOBuildVersion, Object, Relocation, StandardSection, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, RelocationFlags, SymbolFlags, SymbolKind, SymbolScope, macho};

const SAVE_FRAME: u32 = 0xa9bf_7bfd;
const CALL: u32 = 0x9400_0000;
/// Restore the frame, and return.
const LEAVE: [u32; 2] = [0xa8c1_7bfd, 0xd65f_03c0];
/// Of provider `bench`, named from `p0` on. The sites of an object take them in turn.
pub const PROBES: usize = 50;

/// The size of a generated link.
#[derive(Clone, Copy)]
pub struct Shape {
    /// In the link.
    pub objects: usize,
    /// In each object.
    pub functions: usize,
    /// In each function.
    pub sites: usize,
}

/// Writes the objects `0.o` and so on into `directory`.
pub fn write_all(directory: &Path, count: usize, object: impl Fn(usize) -> Result<Vec<u8>>) -> Result<Vec<PathBuf>> {
    fs::create_dir_all(directory)?;
    let write = |index| {
        let path = directory.join(format!("{index}.o"));
        fs::write(&path, object(index)?)?;
        Ok(path)
    };
    (0..count).map(write).collect()
}

fn symbol(name: String, section: SymbolSection, value: u64) -> Symbol {
    let (kind, scope) = (SymbolKind::Text, SymbolScope::Dynamic);
    Symbol { name: name.into(), value, size: 0, kind, scope, weak: false, section, flags: SymbolFlags::None }
}

/// arm64 objects in which each function holds sites and nothing else, not even unwind information.
///
/// Function 7 of object 3 is `f3_7`. Its sites follow its first instruction.
pub fn bare(directory: &Path, Shape { objects, functions, sites }: Shape) -> Result<Vec<PathBuf>> {
    let code = [&[SAVE_FRAME], &vec![CALL; sites][..], &LEAVE].concat();
    let code: Vec<u8> = code.into_iter().flat_map(u32::to_le_bytes).collect();
    write_all(directory, objects, |index| {
        let mut object = Object::new(BinaryFormat::MachO, Architecture::Aarch64, Endianness::Little);
        let mut version = MachOBuildVersion::default();
        (version.platform, version.minos) = (macho::PLATFORM_MACOS, macho::Version::new(11, 0, 0));
        object.set_macho_build_version(version);
        object.set_subsections_via_symbols();
        let text = object.section_id(StandardSection::Text);
        let mut undefined = |name| object.add_symbol(symbol(name, SymbolSection::Undefined, 0));
        undefined("__dtrace_typedefs$bench$v2".to_owned());
        undefined(format!("__dtrace_stability$bench$v1${}", ["1_1_0"; 5].join("_")));
        let probes: Vec<_> = (0..PROBES.min(functions * sites))
            .map(|probe| undefined(format!("__dtrace_probe$bench$p{probe}$v1$696e74")))
            .collect();
        for function in 0..functions {
            let start = object.append_section_data(text, &code, 4);
            object.add_symbol(symbol(format!("f{index}_{function}"), SymbolSection::Section(text), start));
            let flags = RelocationFlags::MachO { r_type: macho::ARM64_RELOC_BRANCH26, r_pcrel: true, r_length: 2 };
            for site in 0..sites {
                let symbol = probes[(function * sites + site) % probes.len()];
                object.add_relocation(
                    text,
                    Relocation { offset: start + 4 + 4 * site as u64, symbol, addend: 0, flags },
                )?;
            }
        }
        Ok(object.write()?)
    })
}
