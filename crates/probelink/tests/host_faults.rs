//! What a host with its own reader can get wrong.

use probelink::arch::{self, Relocation, SiteFault};
use probelink::comdat::{Piece, Section};
use probelink::dtrace::Symbol;
use probelink::{Error, Liveness, Object, ObjectId, Offset, Options, Pass, PieceIndex};

const X86_64: u32 = 0x0100_0007;
const BRANCH: u32 = 2;
const TWO_CALLS: &[u8] = &[0xe8, 0, 0, 0, 0, 0xe8, 0, 0, 0, 0];

fn with_relocations(offsets: &[u64]) -> Object<'static> {
    let Ok(Some(Symbol::Site(symbol))) = Symbol::parse(b"___dtrace_probe$p$go$v1") else { panic!("no site") };
    let mut object = Object::new("host.o", arch::for_cpu_type(X86_64));
    let section = object.add_section(Section::new(b"__text"));
    let piece = object.add_piece(Piece::new(section, TWO_CALLS));
    for &offset in offsets {
        object.add_site(symbol, piece, b"_f", Relocation::branch(Offset(offset), BRANCH)).unwrap();
    }
    object
}

fn fault(object: &Object) -> Option<SiteFault> {
    match Pass::new([object], Options::default()) {
        Ok(_) => None,
        Err(Error::Site { cause, .. }) => Some(cause),
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn sites_must_not_overlap() {
    assert_eq!(fault(&with_relocations(&[1, 6])), None);
    assert_eq!(fault(&with_relocations(&[6, 1])), None);
    assert_eq!(fault(&with_relocations(&[1, 6, 1])), Some(SiteFault::Overlap));
}

#[test]
fn a_piece_must_not_change_under_its_site() {
    for contents in [&[0x90; 10][..], &TWO_CALLS[..7]] {
        let mut object = with_relocations(&[6]);
        object[PieceIndex(0)].contents = contents;
        assert_eq!(fault(&object), Some(SiteFault::Changed));
    }
}

#[test]
fn liveness_must_be_of_the_same_objects() {
    let object = with_relocations(&[1]);
    let pass = Pass::new([&object], Options::default()).unwrap();
    for foreign in [ObjectId(1).piece(PieceIndex(0)), ObjectId(0).piece(PieceIndex(1))] {
        let mut liveness = Liveness::all(&pass);
        liveness.keep(foreign);
        assert_eq!(pass.plan(&liveness).unwrap_err(), Error::ForeignPiece(foreign));
    }
    let longer = Pass::new([&object, &object], Options::default()).unwrap();
    assert!(matches!(longer.plan(&Liveness::all(&pass)), Err(Error::ForeignPiece(_))));
}
