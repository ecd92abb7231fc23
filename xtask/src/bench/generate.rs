//! Inputs of any size.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use object::write::{MachOBuildVersion, Object, Relocation, StandardSection, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, RelocationFlags, SymbolFlags, SymbolKind, SymbolScope, macho};
use rayon::prelude::*;
use testkit::{Run, Work, coff};

const SAVE_FRAME: u32 = 0xa9bf_7bfd;
const CALL: u32 = 0x9400_0000;
/// Restore the frame, and return.
const LEAVE: [u32; 2] = [0xa8c1_7bfd, 0xd65f_03c0];
const PROBES: usize = 50;

/// The size of a generated link.
#[derive(Clone, Copy)]
pub struct Shape {
    pub objects: usize,
    /// In each object.
    pub functions: usize,
    /// In each function.
    pub sites: usize,
}

fn write_all(folder: &Path, count: usize, object: impl Fn(usize) -> Result<Vec<u8>>) -> Result<Vec<PathBuf>> {
    fs::create_dir_all(folder)?;
    let write = |index| {
        let path = folder.join(format!("{index}.o"));
        fs::write(&path, object(index)?)?;
        Ok(path)
    };
    (0..count).map(write).collect()
}

fn symbol(name: String, section: SymbolSection, value: u64) -> Symbol {
    let (kind, scope) = (SymbolKind::Text, SymbolScope::Dynamic);
    Symbol { name: name.into(), value, size: 0, kind, scope, weak: false, section, flags: SymbolFlags::None }
}

fn write_header(work: &Work, dtrace: Run) -> Result<()> {
    let probes: String = (0..PROBES).map(|probe| format!("probe p{probe}(int);\n")).collect();
    work.write("bench.d", format!("provider bench {{\n{probes}}};\n"));
    work.write("unistd.h", "");
    dtrace.words("-h -s bench.d").inside(work.path("")).text().map(drop)
}

/// Compiles `count` files for arm64 macOS. `dtrace` makes their header.
fn compile(
    work: &Work,
    dtrace: Run,
    count: usize,
    flags: &str,
    text: impl Fn(usize) -> String + Sync,
) -> Result<Vec<PathBuf>> {
    write_header(work, dtrace)?;
    let compile_one = |file| {
        let source = format!("{file}.c");
        work.write(&source, format!("#include \"bench.h\"\n{}", text(file)));
        work.run("clang-22").words("-target arm64-apple-macos13 -I. -c").words(flags).arg(source).text()?;
        Ok(work.path(&format!("{file}.o")))
    };
    (0..count).into_par_iter().map(compile_one).collect()
}

/// A C program of 100,000 functions with one site each.
pub fn compiled(work: &Work, dtrace: Run) -> Result<Vec<PathBuf>> {
    compile(work, dtrace, 100, "-O1", |file| {
        (0..1000).map(|n| format!("int f{file}_{n}(int x) {{ BENCH_P{}(x); return x + {n}; }}\n", n % PROBES)).collect()
    })
}

/// Bitcode with one site, which LTO inlines into 2,000 functions of other files.
pub fn inlined(work: &Work, dtrace: Run, lto: &str) -> Result<Vec<PathBuf>> {
    compile(work, dtrace, 11, &format!("-O2 {lto}"), |file| match file {
        0 => "void note(int x) { BENCH_P0(x); }".to_owned(),
        _ => (0..200)
            .map(|n| format!("void note(int); int f{file}_{n}(int x) {{ note(x); return x * {n}; }}\n"))
            .collect(),
    })
}

/// arm64 objects in which each function holds sites and nothing else, not even unwind information.
pub fn sites(folder: &Path, Shape { objects, functions, sites }: Shape) -> Result<Vec<PathBuf>> {
    let code = [&[SAVE_FRAME], &vec![CALL; sites][..], &LEAVE].concat();
    let code: Vec<u8> = code.into_iter().flat_map(u32::to_le_bytes).collect();
    write_all(folder, objects, |index| {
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

/// COFF objects of 1,000 COMDATs, each with a child. Every key is in two objects.
pub fn comdats(folder: &Path, count: usize) -> Result<Vec<PathBuf>> {
    write_all(folder, count / 1000, |index| {
        let pair = |number: u32| {
            let plain = coff::Section { contents: vec![0; 8], ..Default::default() };
            let symbol = Some((format!("key_{}_{number}", index / 2), true));
            [
                coff::Section { name: ".rdata".into(), selection: 2, symbol, ..plain.clone() },
                coff::Section { name: ".xdata".into(), selection: coff::ASSOCIATIVE, parent: 2 * number + 1, ..plain },
            ]
        };
        Ok(coff::object(&(0..1000).flat_map(pair).collect::<Vec<_>>(), false))
    })
}
