//! What `probelink repair` does with files. [Random layouts](super::random) judge the images.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use fastrand::Rng;
use testkit::{Work, repository, seeds};

use super::uprobes::{Kernel, names_of_notes};
use crate::Product;

/// `bare` is as lld makes it, with one dead note.
fn project() -> Work {
    let work = Work::with([repository("tests/c/layout.c")]);
    let compile = work.run("clang-22").words("-O1 -g -ffunction-sections -DDATA=8 -DZEROS=8 -c layout.c");
    compile.words("-DGO_SECTION=\".probes\" -DSTOP_SECTION=\".probes\"").ok();
    work.run("clang-22").words("-fuse-ld=lld -Wl,--gc-sections layout.o -o bare").ok();
    work
}

#[test]
#[ignore = "needs reference tools"]
fn it_replaces_the_file_keeps_its_attributes_and_says_what_it_did() {
    let (work, kernel) = (project(), Kernel::new());
    work.run("strip").words("bare -o shop").ok();
    chown(work.path("shop"), Some(1), Some(2)).unwrap();
    fs::set_permissions(work.path("shop"), Permissions::from_mode(0o4751)).unwrap();
    symlink("shop", work.path("link")).unwrap();
    fs::hard_link(work.path("shop"), work.path("old")).unwrap();
    let (before, names) = (work.read("shop"), work.names());

    let said = work.probelink("repair link").ok();
    assert!(
        ["link: removed 1 note", "a page of the file", "added .stapsdt.base"].iter().all(|it| said.contains(it)),
        "{said}"
    );
    let file = work.path("shop").metadata().unwrap();
    assert_eq!((file.mode() & 0o7777, file.uid(), file.gid()), (0o4751, 1, 2));
    assert!(work.path("link").is_symlink() && work.read("old") == before && work.names() == names);

    assert_eq!(work.probelink("repair shop").ok(), "shop: it needs no repair\n");
    assert_eq!(work.path("shop").metadata().unwrap().ino(), file.ino());
    work.probelink("repair old -o copy").ok();
    assert!(work.read("old") == before && work.read("copy") == work.read("shop"));
    assert_eq!(work.path("copy").metadata().unwrap().mode() & 0o7777, 0o751);
    assert_eq!(Vec::from_iter(kernel.trace(&work, "before", "copy", "copy").hits.into_values()), [1, 1, 1]);
    assert!(probelink::repair("old", &before).unwrap().to_bytes() == work.read("copy"));
}

#[test]
#[ignore = "needs reference tools"]
fn what_it_cannot_repair_stays_and_the_other_images_go_on() {
    let work = project();
    let bare = work.read("bare");
    work.write("cut", &bare[..bare.len() - 100]);
    work.write("appended", [&bare[..], b"an archive"].concat());
    work.run("objcopy").words("--only-keep-debug bare debug").ok();
    for (name, cause) in [
        ("cut", "cut or damaged"),
        ("appended", "10 bytes have been appended"),
        ("debug", "debug information"),
        ("layout.o", "link it first"),
        ("layout.c", "not an ELF image"),
    ] {
        work.write("good", &bare);
        let (before, names) = (work.read(name), work.names());
        work.probelink("repair").args([name, "good"]).refuses(&[name, cause]);
        assert!(work.read(name) == before && work.names() == names, "{name}");
        work.probelink("check good").ok();
    }
    assert_eq!(work.probelink("repair bare good -o out").finish().code, Some(2));
    work.run("cp").words("/bin/true plain").ok();
    assert_eq!(work.probelink("repair plain").ok(), "plain: it has no SystemTap probes\n");
}

#[test]
#[ignore = "needs reference tools"]
fn folded_probes_need_a_new_link() {
    let work = Work::default();
    let function = |name| format!("__attribute__((noinline)) void {name}(void) {{ STAP_PROBE(app, {name}); }}\n");
    work.write(
        "main.c",
        format!("#include <sys/sdt.h>\n{}{}int main(void) {{ up(); down(); }}", function("up"), function("down")),
    );
    work.run("clang-22").words("-O2 -ffunction-sections -fuse-ld=lld -Wl,--icf=all main.c -o out").ok();
    work.probelink("repair out").refuses(&["app:up and app:down share the site", "link it again"]);
    assert_eq!(names_of_notes(&work, "out"), ["app:down", "app:up"]);
    assert_eq!(probelink::repair("out", &work.read("out")).unwrap().faults().len(), 1);
}

#[test]
#[ignore = "needs reference tools"]
fn damaged_headers_give_an_error_or_an_image() {
    let bare = project().read("bare");
    let mut refused = 0;
    for seed in seeds(3000) {
        let random = &mut Rng::with_seed(seed);
        let mut image = bare.clone();
        for _ in 0..random.usize(1..4) {
            // The tables of segments and of sections are at the two ends.
            let at = if random.bool() { random.usize(..0x300) } else { image.len() - random.usize(1..0x900) };
            image[at] = random.choice([0, 1, 0x7f, 0xff, random.clone().u8(..)]).unwrap();
        }
        match probelink::repair("image", &image) {
            Ok(repair) => {
                assert!(repair.size() < 64 << 20 && (!repair.changes().is_empty() || repair.to_bytes() == image))
            }
            Err(error) => {
                assert!(error.to_string().starts_with("image: "), "seed {seed}: {error}");
                refused += 1;
            }
        }
    }
    assert!(refused > 0);
}
