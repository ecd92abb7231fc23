//! Released items that probelink itself no longer uses.

#![allow(deprecated)]

use std::io::Write;
use std::sync::Mutex;

use object::{Object, ObjectSection};
use probelink_files::Draft;
use probelink_formats::elf::Elf;
use probelink_formats::macho::{ImageEditor, MachO, signature_problem};
use probelink_query::{CheckOptions, verify_in_parts};
use testkit::Linker::RustLld;
use testkit::{Fixture, Target, Work};

use crate::{ARM64, Product, section};

fn linked() -> Vec<u8> {
    let work = Work::default();
    work.link_fixture(&Fixture::named("basic"), RustLld, ARM64).ok();
    work.read("out")
}

#[test]
fn a_draft_appears_only_when_it_is_published() {
    let work = Work::default();
    let path = work.path("out");
    drop(Draft::new(&path).unwrap());
    assert_eq!(work.names(), [""; 0]);
    let draft = Draft::new(&path).unwrap();
    draft.file().write_all(b"whole").unwrap();
    draft.publish().unwrap();
    assert_eq!((work.names(), work.text("out")), (vec!["out".into()], "whole".into()));
}

#[test]
fn the_elf_view_agrees_with_another_reader() {
    let bytes = std::fs::read(&Fixture::named("pseudo").inputs(Target("elf"))[0]).unwrap();
    let elf = Elf::parse(&bytes).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let names = Vec::from_iter(elf.sections().iter().skip(1).map(|header| elf.name(header)));
    assert_eq!(names, Vec::from_iter(file.sections().map(|section| section.name_bytes().unwrap())));
    assert_eq!(elf.symbols().unwrap().len(), file.symbols().count() + 1);
    let grown = elf.with_section(".added", b"bytes").unwrap();
    assert_eq!(section(&grown, ".added").unwrap().1, b"bytes");
}

#[test]
fn edits_in_place_renew_the_signature() {
    let mut file = linked();
    let (start, _) = object::File::parse(&*file).unwrap().section_by_name("__text").unwrap().file_range().unwrap();
    let mut copy = file.clone();
    let mut editor = ImageEditor::new(&mut copy);
    editor.write(probelink::Offset(start), b"edit").unwrap();
    for (offset, bytes) in editor.finish(None).unwrap().writes {
        file[offset.0 as usize..][..bytes.len()].copy_from_slice(&bytes);
    }
    assert!(file[start as usize..].starts_with(b"edit"));
    assert!(signature_problem(&MachO::parse(&file).unwrap()).is_none());
}

#[test]
fn verifying_in_parts_shows_each_dof() {
    let image = linked();
    let shown = Mutex::new(Vec::new());
    let verdict = verify_in_parts(&image, CheckOptions::default(), &|dof| shown.lock().unwrap().push(dof.to_vec()));
    assert_eq!(verdict.unwrap().dtrace_sites, 3);
    let file = object::File::parse(&*image).unwrap();
    let dofs = file.sections().filter(|section| section.name().unwrap().starts_with("__dof"));
    assert_eq!(shown.into_inner().unwrap(), Vec::from_iter(dofs.map(|section| section.data().unwrap())));
}
