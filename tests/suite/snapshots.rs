//! For each fixture: the plan, the patched code and the decoded DOF, through the embedding API alone.

use std::fmt::Write;

use probelink::dtrace::dof::Dof;
use probelink::{Address, Fate, GeneratedKind, Liveness, Object, Offset, Options, Pass, PieceId, Reader, SiteKind};
use probelink_files::Files;
use testkit::{Fixture, Target, name_of};

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn label(objects: &[Object], id: PieceId) -> String {
    let object = &objects[id.object.0 as usize];
    let symbol = object
        .definitions()
        .iter()
        .rfind(|definition| definition.piece == id.piece && !definition.name.starts_with(b"ltmp"));
    let described = object.descriptors().iter().find(|entry| entry.0 == id.piece).map(|entry| entry.1.name);
    let name = symbol
        .map(|definition| definition.name)
        .or(described)
        .map_or(String::new(), |name| format!(" {}", lossy(name)));
    format!("{} {}{name}", object.name(), lossy(object[object[id.piece].section].name))
}

fn describe_dof(out: &mut String, bytes: &[u8], start: Address) {
    for provider in Dof::parse(bytes).unwrap().providers {
        for record in provider.records {
            let types: Vec<_> = record.arguments().map(lossy).collect();
            let [provider, probe, function] = [provider.name, record.probe, record.function].map(lossy);
            write!(out, "  {provider}:{probe}({}) in {function}:", types.join(", ")).unwrap();
            for kind in [SiteKind::Probe, SiteKind::IsEnabled] {
                let stored = record.sites(kind).map(|distance| start.0.wrapping_add_signed(distance.0.into()));
                stored.for_each(|address| write!(out, " {} {address:#x}", kind.name()).unwrap());
            }
            out.push('\n');
        }
    }
}

fn describe(fixture: &Fixture, target: Target, out: &mut String) -> anyhow::Result<()> {
    let (files, mut objects) = (Files::default(), Vec::new());
    for path in fixture.inputs(target) {
        for member in files.members(name_of(&path).as_ref(), files.map(&path)?)? {
            objects.push(Reader::new().read(&member.label, member.bytes)?);
        }
    }
    let pass = Pass::new(&objects, Options::default())?;
    let is_macho = objects[0].handler().is_some();
    let plan = pass.plan(&if is_macho { pass.resolve_weak_definitions() } else { Liveness::all(&pass) })?;
    let layout = plan.layout()?;
    // Output section N is at 0x1000 * (N + 1), and the generated ones follow from 0x80000.
    let address = |id| layout.place(id).map(|place| Address(0x1000 * (place.section.0 as u64 + 1)) + place.offset);
    let start = |index: usize| Address(0x80000) + Offset(0x1000 * index as u64);

    plan.warnings().iter().try_for_each(|warning| writeln!(out, "warning: {warning}"))?;
    plan.hash_conflicts().iter().try_for_each(|conflict| writeln!(out, "note: {conflict}"))?;
    for &id in layout.sections().iter().flat_map(|section| &section.pieces) {
        let size = objects[id.object.0 as usize][id.piece].size;
        if size > 0 {
            writeln!(out, "keep {} +{size}: {}", address(id).unwrap(), label(&objects, id))?;
        }
    }
    for (id, fate) in plan.fates().iter() {
        match *fate {
            Fate::Kept => {}
            Fate::Lost { winner } => {
                writeln!(out, "drop {}: lost to {}", label(&objects, id), objects[winner.object.0 as usize].name())?
            }
            Fate::ParentDropped { parent } => {
                writeln!(out, "drop {}: with {}", label(&objects, id), label(&objects, parent))?
            }
            other => writeln!(out, "drop {}: {other:?}", label(&objects, id))?,
        }
    }
    let (generated, branches) =
        (plan.generated().to_vec(), plan.sites().map(|(_, site)| site.branch).collect::<Vec<_>>());
    let written = plan.finish(address, |index| Some(start(index.0)))?;
    for (branch, patch) in branches.iter().zip(&written.patches) {
        writeln!(out, "patch {} {}: {} -> {}", patch.address, branch.flow.name(), branch.code, patch.code)?;
    }
    for (index, (section, bytes)) in generated.iter().zip(&written.sections).enumerate() {
        writeln!(out, "add {} +{}: {}", start(index), section.size, section.name)?;
        match section.kind {
            GeneratedKind::Thunks => bytes.chunks(16).try_for_each(|thunk| writeln!(out, "  {thunk:02x?}"))?,
            _ => describe_dof(out, bytes, start(index)),
        }
    }
    Ok(())
}

#[test]
fn snapshots_of_plans() {
    for fixture in Fixture::all() {
        // The pass sees LTO's code only through a linker, and reads no XCOFF.
        if fixture.directive("cflags").contains("-flto") || fixture.directive("targets").contains("xcoff") {
            continue;
        }
        let mut out = String::new();
        for target in fixture.targets() {
            writeln!(out, "== {}", target.0).unwrap();
            let described = describe(&fixture, target, &mut out);
            assert!(described.is_err() || fixture.directive("refused").is_empty(), "{} was accepted", fixture.name());
            described.unwrap_or_else(|error| writeln!(out, "error: {error}").unwrap());
        }
        insta::with_settings!({snapshot_path => &fixture.directory, prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!("plan", out);
        });
    }
}
