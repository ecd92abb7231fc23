//! Builds the committed objects and images, and records what reference tools say of them.

use std::fs;

use anyhow::Result;
use object::{Object, ObjectSection, SectionKind};
use rayon::prelude::*;
use testkit::{Fixture, Target, Work, name_of, repository, run, tools};

use crate::{debug_fixtures, install, real};

/// Links `image`, and records llvm-symbolizer's answer for each address at which an instruction can start.
fn link_image(fixture: &Fixture, target: Target) -> Result<()> {
    let (linker, step) = match target.base() {
        "elf" => (run("ld.lld-22").words("-e entry -o image"), 1),
        "coff" => (run("lld-link-22").words("/entry:entry /subsystem:console /debug:dwarf /brepro /out:image"), 1),
        other => {
            let width = if other == "xcoff64" { "-b64" } else { "-b32" };
            (run(tools::installed("aix-ld/ld")).arg(width).words("-e entry -bnogc -o image"), 4)
        }
    };
    let directory = fixture.built(target, "");
    linker.args(fixture.inputs(target).iter().map(|input| name_of(input))).inside(&directory).text()?;
    let bytes = fs::read(directory.join("image"))?;
    let file = object::File::parse(&*bytes)?;
    let code = file.sections().filter(|section| section.kind() == SectionKind::Text);
    let addresses = code.flat_map(|section| (section.address()..section.address() + section.size()).step_by(step));
    let requests: String = addresses.map(|address| format!("{address:#x}\n")).collect();
    let answers = run("llvm-symbolizer-22").words("--obj=image -a -p").input(requests).inside(&directory).text()?;
    Ok(fs::write(directory.join("symbolizer.txt"), answers)?)
}

fn build(fixture: &Fixture) -> Result<()> {
    for target in fixture.targets() {
        fixture.compile(target)?;
        if !fixture.directive("image").is_empty() {
            link_image(fixture, target)?;
        }
    }
    fixture.record_native_run()
}

fn build_example() -> Result<()> {
    let directory = repository("examples/shop");
    let work = Work::with([directory.join("shop.c")]);
    real::write_header(&directory.join("shop.d"), &work.path("shop.h"))?;
    let compiler = Target("arm64").compiler().inside(work.path("")).words("-gdwarf-5 -gembed-source -isystem");
    let hidden = format!("-ffile-prefix-map={}=/sdk", tools::macos_headers().display());
    compiler.arg(tools::macos_headers()).arg(hidden).words("shop.c -o").arg(directory.join("shop.o")).text().map(drop)
}

pub fn rebuild(names: &[String]) -> Result<()> {
    let is_wanted = |wanted: &str| names.is_empty() || names.iter().any(|name| name == wanted);
    if is_wanted("shaders") {
        debug_fixtures::shaders()?;
    }
    if is_wanted("pdb") {
        debug_fixtures::pdb()?;
    }
    let named = names.iter().filter(|name| *name != "shaders" && *name != "pdb");
    let fixtures = if names.is_empty() { Fixture::all() } else { named.map(|name| Fixture::named(name)).collect() };
    let needs_aix = fixtures.iter().any(|fixture| fixture.directive("targets").contains("xcoff"));
    install::parts(&["clang23", "zig", "aix-ld"][..2 + usize::from(needs_aix)])?;
    fixtures.par_iter().try_for_each(build)?;
    if names.is_empty() { build_example() } else { Ok(()) }
}
