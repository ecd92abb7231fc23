//! The committed shaders and the committed PDB, with what DXC and llvm-symbolizer say of them.

use std::fs;

use anyhow::{Context, Result};
use object::{Object, ObjectSection};
use testkit::{Work, repository, run, tools, windows};

use crate::install;

/// The source, the name of what is built, and the flags.
const SHADERS: [(&str, &str, &str); 9] = [
    ("pixel", "pixel", "-T ps_6_0 -DGAIN=3 -Zi -Qembed_debug"),
    ("pixel", "pixel-plain", "-T ps_6_0 -DGAIN=3 -Zi -Qembed_debug -Od"),
    ("pixel", "pixel-apart", "-T ps_6_0 -DGAIN=3 -Zi"),
    ("pixel", "pixel-slim", "-T ps_6_0 -DGAIN=5 -Zs"),
    ("compute", "compute", "-T cs_6_0 -Zi -Qembed_debug"),
    ("compute", "compute-plain", "-T cs_6_0 -Zi -Qembed_debug -Od"),
    ("compute", "compute-pix", "-T cs_6_0 -Zi -Qembed_debug -Od"),
    ("library", "library", "-T lib_6_3 -Zi -Qembed_debug"),
    ("library", "library-plain", "-T lib_6_3 -Zi -Qembed_debug -Od"),
];

pub fn shaders() -> Result<()> {
    install::parts(&["dxc"])?;
    let directory = repository("tests/shaders");
    _ = fs::remove_dir_all(directory.join("built"));
    fs::create_dir(directory.join("built"))?;
    for (source, name, flags) in SHADERS {
        let compiler = run("python3").arg(repository("tests/kit/dxc.py")).arg(tools::installed("dxc/libdxcompiler.so"));
        compiler.args([format!("{source}.hlsl"), format!("built/{name}")]).words(flags).inside(&directory).text()?;
    }
    Ok(())
}

pub fn pdb() -> Result<()> {
    let work = Work::default();
    windows::build(&work, 2, 2)?;
    let bytes = work.read("out.exe");
    let image = object::File::parse(&*bytes)?;
    let code = image.section_by_name(".text").context("no code")?;
    let requests: String = (0..code.size()).map(|offset| format!("{:#x}\n", code.address() + offset)).collect();
    work.write("symbolizer.txt", work.run("llvm-symbolizer-22").words("--obj=out.exe -a -p").input(requests).text()?);
    fs::create_dir_all(repository("tests/pdb"))?;
    for name in ["out.exe", "out.pdb", "symbolizer.txt"] {
        fs::copy(work.path(name), repository("tests/pdb").join(name))?;
    }
    Ok(())
}
