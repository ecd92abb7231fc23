//! Inputs of any size.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use testkit::sites::{PROBES, write_all};
use testkit::{Run, Work, coff};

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

/// COFF objects of 1,000 COMDATs, each with a child. Every key is in two objects.
pub fn comdats(directory: &Path, count: usize) -> Result<Vec<PathBuf>> {
    write_all(directory, count / 1000, |index| {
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
