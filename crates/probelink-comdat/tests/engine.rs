//! What no linker can be asked: chains in any order, cycles, and streams of any depth.

use probelink_comdat::pseudo::{ByteOrder, Guid, Item, Reader};
use probelink_comdat::{Address, Error, Fate, Input, ObjectId, Piece, PieceIndex, Rules, Section, select};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn with_parents(parents: impl IntoIterator<Item = Option<u32>>) -> [Input<'static>; 1] {
    let mut input = Input::new("a.o");
    let section = input.add_section(Section::new(b".x"));
    for parent in parents {
        let mut piece = Piece::new(section, b"x");
        piece.parent = parent.map(PieceIndex);
        input.add_piece(piece);
    }
    [input]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_piece_lives_if_its_root_does(parents in prop::collection::vec(prop::option::of(0..8u32), 8), live: [bool; 8]) {
        let root = |piece: u32| std::iter::successors(Some(piece), |&child| parents[child as usize]).take(9).find(|&child| parents[child as usize].is_none());
        match select(&with_parents(parents.clone()), Rules::Standard) {
            Err(error) => prop_assert!(matches!(error, Error::Cycle { .. }) && (0..8).any(|piece| root(piece).is_none()), "{}", error),
            Ok(selected) => {
                let fates = selected.resolve(|id| if live[id.piece.0 as usize] { Fate::Kept } else { Fate::Dead });
                prop_assert!(fates.iter().all(|(id, fate)| Some(*fate == Fate::Kept) == root(id.piece.0).map(|root| live[root as usize])));
            }
        }
    }
}

#[test]
fn a_long_chain_costs_no_stack() {
    let selected = select(&with_parents((1..500_000).map(Some).chain([None])), Rules::Standard).unwrap();
    let [first, second] = [0, 1].map(|index| ObjectId(0).piece(PieceIndex(index)));
    assert_eq!(selected.resolve(|_| Fate::Dead)[first], Fate::ParentDropped { parent: second });
}

/// `main` as clang 23 compiles it for arm64 Mach-O, with one inlined call.
#[test]
fn reads_a_record_of_clangs() {
    let text = "fad58de7366495db 07 01 0020 01411fae90f57226 018014 028200 048218 058210 068114 07820c 03 bc7306f1da32b25c 02 00 0180b87f 048000";
    let (bytes, mut addresses) = (hex::decode(text.replace(' ', "")).unwrap(), Vec::new());
    let record = Reader::new(&bytes, ByteOrder::Little).record(|item| {
        if let Item::Probe(probe) = item {
            addresses.push(probe.address(Address(0)).0);
        }
    });
    assert_eq!((record.unwrap().unwrap().owner, Guid::of(b"main")), (Guid::of(b"_main"), Guid(0xdb95_6436_e78d_d5fa)));
    assert_eq!(addresses, [20, 20, 44, 60, 80, 92, 20, 20]);
    for cut in 1..bytes.len() {
        assert!(Reader::new(&bytes[..cut], ByteOrder::Little).record(drop).unwrap_err().offset.0 <= cut as u64);
    }
}

#[test]
fn deep_inlining_costs_no_stack() {
    let (parent, leaf) = ([0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1], [0; 10]);
    let (bytes, mut nodes) = ([parent.repeat(1_000_000), leaf.to_vec()].concat(), 0);
    let record = Reader::new(&bytes, ByteOrder::Little).record(|_| nodes += 1).unwrap().unwrap();
    assert_eq!((record.bytes.len(), nodes), (bytes.len(), 1_000_001));
}
