//! Seeded random COFF and ELF inputs get the same bytes and errors from the pass as from lld-link and ld.lld.

use fastrand::Rng;
use probelink::comdat::{self, Rules};
use probelink::{Error, Liveness, Options, Pass, Reader};
use testkit::coff::ASSOCIATIVE;
use testkit::{Run, Work, coff, elf, seeds, tools};

use crate::section;

/// The bytes of each output section in `names`, as the pass lays them out.
fn ours(files: &[Vec<u8>], rules: Rules, names: &[&str]) -> Result<Vec<Vec<u8>>, Error> {
    let read = |(index, bytes)| Reader::new().with_rules(rules).read(&format!("{index}.o"), bytes);
    let objects = files.iter().map(Vec::as_slice).enumerate().map(read).collect::<Result<Vec<_>, _>>()?;
    let mut options = Options::default();
    options.rules = rules;
    let pass = Pass::new(&objects, options)?;
    let layout = pass.plan(&Liveness::all(&pass))?.layout()?;
    let fill = |name: &&str| {
        let mut bytes = Vec::new();
        for &id in layout
            .sections()
            .iter()
            .filter(|section| section.name.section == name.as_bytes())
            .flat_map(|section| &section.pieces)
        {
            bytes.resize(layout.place(id).unwrap().offset.0 as usize, 0);
            bytes.extend(objects[id.object.0 as usize][id.piece].contents);
        }
        bytes
    };
    Ok(names.iter().map(fill).collect())
}

/// Returns whether the link succeeded.
fn compare(files: &[Vec<u8>], rules: Rules, names: &[&str], linker: Run, case: &str) -> bool {
    let work = Work::default();
    let inputs: Vec<String> = (0..files.len()).map(|index| format!("{index}.o")).collect();
    inputs.iter().zip(files).for_each(|(name, bytes)| work.write(name, bytes));
    let theirs = linker.args(&inputs).inside(work.path("")).finish();
    match ours(files, rules, names) {
        Ok(sections) => {
            assert_eq!(theirs.code, Some(0), "{case}: {}", theirs.stderr);
            let image = work.read("out");
            let of_image = names.iter().map(|name| section(&image, name).unwrap_or_default().1);
            assert!(of_image.eq(sections), "{case}: the sections differ");
            return true;
        }
        Err(Error::Comdat(comdat::Error::Conflict { key, first, second, .. })) => {
            let wanted = format!("duplicate symbol: {key}\n>>> defined at {first}\n>>> defined at {second}");
            assert!(theirs.stderr.contains(&wanted), "{case}: {wanted}, but {}", theirs.stderr);
        }
        Err(Error::Comdat(comdat::Error::Newest { .. })) => {
            assert!(theirs.stderr.contains("unknown comdat type"), "{case}")
        }
        Err(orphan) if orphan.to_string().contains("no leader") => {
            // lld-link stops at once at an unknown type, which may come first.
            let reasons = ["has invalid reference to section", "unknown comdat type"];
            assert!(reasons.iter().any(|reason| theirs.stderr.contains(reason)), "{case}: {}", theirs.stderr)
        }
        Err(other) => panic!("{case}: {other}"),
    }
    false
}

fn unique_bytes(random: &mut Rng) -> Vec<u8> {
    (0..random.usize(2..7)).map(|_| random.u8(1..)).collect()
}

/// `usual` has each key's selection. With `collected`, every COMDAT is one that a key keeps alive.
fn random_coff(random: &mut Rng, usual: &[u8], collected: bool) -> Vec<coff::Section> {
    let (mut sections, mut keys) = (Vec::<coff::Section>::new(), (0..usual.len()).collect::<Vec<_>>());
    random.shuffle(&mut keys);
    for _ in 0..random.usize(1..9) {
        let suffix = random.choice(["", "$", "$10", "$9", "$B", "$a", ".b", "$a-long-name"]).unwrap();
        let name = format!("{}{suffix}", random.choice([".x", ".y"]).unwrap());
        let mut section =
            coff::Section { name, contents: unique_bytes(random), alignment: random.u32(..4), ..Default::default() };
        match (random.u8(..8), keys.pop()) {
            (0..=3, Some(key)) => {
                let others = if collected { &[0, 1, 2, 3, 4, 6, 7][..] } else { &[0, 1, 2, 3, 4] };
                section.selection = if random.u8(..16) == 0 { *random.choice(others).unwrap() } else { usual[key] };
                section.symbol = Some((format!("key{key}"), collected || random.u8(..8) > 0));
                if matches!(usual[key], 3 | 4) {
                    section.contents =
                        [&[1, 1][..], &[1, 2], &[1, 1, 1]][random.usize(..12).saturating_sub(9)].to_vec();
                }
            }
            (4..=6, _) if !sections.is_empty() => {
                (section.selection, section.parent) = (ASSOCIATIVE, random.u32(1..=sections.len() as u32))
            }
            (7, _) if random.bool() => section.selection = 2,
            _ => {}
        }
        sections.push(section);
    }
    sections
}

fn lld_link(flags: &str) -> Run {
    testkit::run(tools::rust_lld("lld-link")).words("/dll /noentry /opt:noicf /errorlimit:0 /out:out").words(flags)
}

#[test]
fn coff_agrees_with_lld_link() {
    let mut outcomes = [0, 0];
    for seed in seeds(150) {
        let random = &mut Rng::with_seed(seed);
        // lld-link leaves the loser of `largest` in the image unless it collects garbage.
        let (collected, mingw) = (random.bool(), random.bool());
        let kinds = if collected { &[2, 3, 4, 6, 6][..] } else { &[2, 2, 2, 3, 3, 4, 4, 1] };
        let usual: Vec<u8> = (0..4).map(|_| *random.choice(kinds).unwrap()).collect();
        let objects: Vec<_> = (0..random.usize(2..5)).map(|_| random_coff(random, &usual, collected)).collect();
        let roots = objects.iter().flatten().filter_map(|section| section.symbol.as_ref()).filter(|_| collected);
        let linker = lld_link(if collected { "/opt:ref" } else { "/opt:noref" }).words(if mingw {
            "/lldmingw /exclude-all-symbols"
        } else {
            ""
        });
        let linker = linker.args(roots.map(|(name, _)| format!("/include:{name}")));
        let files: Vec<_> = objects.iter().map(|sections| coff::object(sections, random.bool())).collect();
        let rules = if mingw { Rules::MinGw } else { Rules::Standard };
        outcomes[usize::from(compare(&files, rules, &[".x", ".y"], linker, &format!("seed {seed}")))] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 0), "the seeds must give both errors and images");
}

#[test]
fn coff_with_more_sections_than_16_bits_hold() {
    let pair = |index: u32| {
        let (contents, symbol) = (index.to_le_bytes().to_vec(), Some((format!("key{index}"), true)));
        let child = coff::Section {
            name: ".y".into(),
            contents: contents.clone(),
            selection: ASSOCIATIVE,
            parent: 2 * index + 1,
            ..Default::default()
        };
        [coff::Section { name: ".x".into(), contents, selection: 2, symbol, ..Default::default() }, child]
    };
    let files = [(20_000, false), (35_000, true)]
        .map(|(count, big)| coff::object(&(0..count).flat_map(pair).collect::<Vec<_>>(), big));
    assert!(compare(&files, Rules::Standard, &[".x", ".y"], lld_link("/opt:noref"), "many sections"));
}

fn random_elf(random: &mut Rng) -> Vec<u8> {
    let (mut groups, mut sections) = (Vec::new(), Vec::<elf::Section>::new());
    for _ in 0..random.usize(1..10) {
        let name = random.choice([".rodata", ".rodata.a", ".rodata.b", "plain"]).unwrap().to_owned();
        let mut section =
            elf::Section { name, contents: unique_bytes(random), alignment: random.u32(..4), ..Default::default() };
        let roots = (0..sections.len()).filter(|&index| sections[index].name != "meta").collect::<Vec<_>>();
        match (random.u8(..7), random.choice(roots)) {
            (0..=2, _) => {
                section.group = Some(groups.len());
                groups.push(elf::Group { name: format!("key{}", random.u8(..4)), comdat: random.u8(..6) > 0 });
            }
            (3, _) => section.group = random.choice(0..groups.len()),
            (4 | 5, Some(parent)) => {
                (section.name, section.group, section.parent) = ("meta".into(), sections[parent].group, Some(parent))
            }
            (6, _) if random.bool() => section.name = "meta".into(),
            _ => {}
        }
        sections.push(section);
    }
    elf::object(&groups, &sections)
}

fn ld_lld() -> Run {
    testkit::run(tools::rust_lld("ld.lld")).words("-e 0 -o out")
}

#[test]
fn elf_agrees_with_ld_lld() {
    for seed in seeds(100) {
        let random = &mut Rng::with_seed(seed);
        let files: Vec<_> = (0..random.usize(2..5)).map(|_| random_elf(random)).collect();
        assert!(compare(&files, Rules::Standard, &[".rodata", "plain", "meta"], ld_lld(), &format!("seed {seed}")));
    }
}

#[test]
fn elf_with_extended_indexes() {
    let files = [20_000, 35_000].map(|count| {
        let groups: Vec<_> = (0..count).map(|index| elf::Group { name: format!("key{index}"), comdat: true }).collect();
        let member = |index: usize| elf::Section {
            name: ".rodata".into(),
            contents: (index + count).to_le_bytes().to_vec(),
            group: Some(index),
            ..Default::default()
        };
        elf::object(&groups, &(0..count).map(member).collect::<Vec<_>>())
    });
    assert!(compare(&files, Rules::Standard, &[".rodata"], ld_lld(), "many sections"));
}
