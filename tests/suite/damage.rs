//! Cut and corrupted files, in 1 GiB of address space: a result or an error, never a panic or a signal.

use fastrand::Rng;
use testkit::Linker::RustLld;
use testkit::{Fixture, Target, Work, files_in, repository, seeds};

use crate::{ARM64, PROBELINK, Product};

fn damaged(random: &mut Rng, original: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    if random.u8(..5) == 0 {
        bytes.truncate(random.usize(..bytes.len()));
        return bytes;
    }
    // Padding holds nothing to get wrong.
    let places: Vec<usize> = (0..bytes.len() - 4).filter(|&at| bytes[at] != 0).collect();
    for _ in 0..random.usize(1..4) {
        let at = places[random.usize(..places.len())];
        match random.u8(..3) {
            0 => bytes[at] = random.u8(..),
            1 => bytes[at & !3..][..4].copy_from_slice(&[0xff, 0xff, 0xff, 0x7f]),
            _ => bytes[at & !3..][..4].fill(0xff),
        }
    }
    bytes
}

/// The limit on processor time turns a runaway into a signal.
fn survives(work: &Work, commands: &[&str], bytes: &[u8], what: &str) {
    work.write("file", bytes);
    for command in commands {
        let limited =
            work.run("sh").args(["-c", "ulimit -v 1048576 2> /dev/null; ulimit -t 5; exec \"$@\"", "sh", PROBELINK]);
        let finished = limited.words(command).finish();
        let explained = finished.code == Some(1) && finished.stderr.contains("error: ");
        assert!(!finished.stderr.contains("panicked"), "`{command}` on {what}: {finished:?}");
        assert!(finished.code == Some(0) || explained, "`{command}` on {what}: {finished:?}");
    }
}

const FOR_OBJECTS: [&str; 3] = ["list file", "layout file", "apply file -o patched"];
const FOR_IMAGES: [&str; 6] = [
    "list --lines file",
    "check file",
    "btf file -o types --ext ext",
    "query file files",
    "query file lines 0 0x7fffffffffff",
    "symbolize --probes --output-style=JSON -e file (.text)(+4) (TEXT)(+4) (__text)(+4) 0xffffffffffffffff",
];

fn corrupt(commands: &[&str], originals: &[Vec<u8>]) {
    let work = Work::default();
    for seed in seeds(12) {
        for (index, original) in originals.iter().enumerate() {
            survives(
                &work,
                commands,
                &damaged(&mut Rng::with_seed(seed), original),
                &format!("file {index}, seed {seed}"),
            );
        }
    }
}

fn built(name: &str, target: &str, file: &str) -> Vec<u8> {
    std::fs::read(Fixture::named(name).built(Target(target), file)).unwrap()
}

#[test]
fn damaged_objects() {
    let pseudo = ["arm64-23", "elf", "coff"].map(|target| built("pseudo", target, "main.o"));
    let dtrace = [
        built("tail-call", "i386", "main.o"),
        built("arm-branches", "arm", "main.o"),
        built("archive", "arm64", "libcase.a"),
    ];
    corrupt(&FOR_OBJECTS, &[pseudo, dtrace].concat());
}

#[test]
fn damaged_images() {
    let work = Work::default();
    work.link(RustLld, ARM64, "").arg(repository("examples/shop/shop.o")).ok();
    let others = ["elf", "coff", "xcoff32"].map(|target| built("inlining", target, "image"));
    corrupt(&FOR_IMAGES, &[&[work.read("out")], &others[..]].concat());
}

#[test]
fn damaged_shaders() {
    let names = ["library-plain.dxil", "compute-pix.dxil", "pixel-apart.pdb", "pixel-slim.pdb"];
    let shaders = names.map(|name| std::fs::read(repository("tests/shaders/built").join(name)).unwrap());
    corrupt(
        &["query file files", "query file lines 0 999", "query file inlinee-lines 9", "symbolize -e file 5 20"],
        &shaders,
    );
}

#[test]
fn damaged_pdbs() {
    let image = repository("tests/pdb/out.exe");
    let work = Work::with([image]);
    let pdb = std::fs::read(repository("tests/pdb/out.pdb")).unwrap();
    let commands = ["list out.exe --pdb file", "query out.exe lines 0 0x7fffffffffff --pdb file", "query file files"];
    for seed in seeds(60) {
        survives(&work, &commands, &damaged(&mut Rng::with_seed(seed), &pdb), &format!("seed {seed}"));
    }
}

#[test]
fn what_fuzzing_found_stays_fixed() {
    let work = Work::default();
    for path in files_in(&repository("fuzz/seeds"), ".found") {
        let others = ["dtrace -h -s file -o header", "profile /bin/sh file -o profile"];
        let commands = [&FOR_OBJECTS[..], &FOR_IMAGES, &others].concat();
        survives(&work, &commands, &std::fs::read(&path).unwrap(), &path.to_string_lossy());
    }
}
