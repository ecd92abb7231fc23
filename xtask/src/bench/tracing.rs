//! What Linux probes cost: the repair of an image, and a site with and without a tracer.

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, ObjectSegment};
use testkit::{Run, Work, files_in, repository};

use crate::bench::measure::compare;
use crate::workspace::probelink;

const PAIR_OF_NO_OPS: &str = ".byte 0x90, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0";
const UNTRACED_TURNS: u32 = 200_000_000;
const TRACED_TURNS: u32 = 200_000;

/// The example, with its header.
fn shop() -> Result<Work> {
    let work = Work::with(files_in(&repository("examples/shop"), ""));
    probelink("dtrace -h -s shop.d").inside(work.path("")).text()?;
    Ok(work)
}

/// The data lies in the segment that the repair moves, so all of it is compared with the old image.
pub(super) fn repair(name: &str, rounds: usize) -> Result<()> {
    let work = shop()?;
    work.write("bulk.s", ".data\n.fill 100000000, 1, 7\n.section .note.GNU-stack\n");
    work.run("clang-22").words("-O2 -fuse-ld=lld shop.c bulk.s -o shop").text()?;
    let ours = probelink("repair shop -o repaired").inside(work.path(""));
    compare(name, rounds, ours, work.run("cp").words("shop copied"))?;
    ensure!(work.read("repaired") != work.read("copied"), "the image needed no repair");
    Ok(())
}

/// Builds `pair` and `single`, which call a function with one site `turns` times.
fn loops(turns: u32) -> Result<Work> {
    let work = shop()?;
    let source = "#include \"shop.h\"\n\
        __attribute__((noinline)) int sell(int n) { SHOP_ORDER_PLACED(\"tea\", n); return n + 1; }\n\
        int main(void) { int n = 0; while (n < TURNS) n = sell(n); return 0; }\n";
    work.write("loop.c", source);
    let compile = |image| work.run("clang-22").words(&format!("-O2 -DTURNS={turns} loop.c -o {image}")).text();
    compile("pair")?;
    let header = work.text("shop.h");
    ensure!(header.contains(PAIR_OF_NO_OPS), "the header has other no-ops");
    work.write("shop.h", header.replace(PAIR_OF_NO_OPS, "nop"));
    compile("single")?;
    Ok(work)
}

pub(super) fn untraced(name: &str, rounds: usize) -> Result<()> {
    let work = loops(UNTRACED_TURNS)?;
    compare(name, rounds, work.run(work.path("pair")), work.run(work.path("single")))
}

/// The file offset of the site that the first note of `image` names.
fn offset_of_site(image: &[u8]) -> Result<u64> {
    /// After a note's header and its owner's name.
    const SITE: std::ops::Range<usize> = 20..28;
    let file = object::File::parse(image)?;
    let notes = file.section_by_name(".note.stapsdt").context("no notes")?.data()?;
    let site = u64::from_le_bytes(notes[SITE].try_into()?);
    let segment = file.segments().find(|it| site.wrapping_sub(it.address()) < it.size()).context("no segment")?;
    Ok(site - segment.address() + segment.file_range().0)
}

/// The uprobe of the pair is `distance` bytes after its note's address.
pub(super) fn hit(name: &str, rounds: usize, distance: u64) -> Result<()> {
    let work = loops(TRACED_TURNS)?;
    work.run("gcc").arg(repository("tests/c/hits.c")).words("-o hits").text()?;
    let traced = |image: &str, distance: u64| -> Result<Run> {
        let site = offset_of_site(&work.read(image))? + distance;
        let path = work.path(image);
        Ok(work.run(work.path("hits")).arg("before").args([&path, &path]).arg(site.to_string()).arg("0"))
    };
    ensure!(traced("pair", distance)?.text()?.trim() == TRACED_TURNS.to_string(), "the uprobe has missed hits");
    compare(name, rounds, traced("pair", distance)?, traced("single", 0)?)
}
