//! Plans with what the linker kept, and writes the result into its image.

use probelink::arch::Code;
use probelink::comdat::{PerPiece, SectionIndex};
use probelink::section_names::{MACHO_DESCRIPTORS, MACHO_RECORDS, MACHO_SEGMENT};
use probelink::{Address, GeneratedKind, Liveness, Object, Offset, Options, Pass, Plan, Streams};
use probelink_files::{At, map_private, prepare_for_writing};
use probelink_formats::macho::{ImageEditor, MachO, SectionUpdate};

use super::forecast::Forecast;
use super::linkers::SiteCheck;
use super::locate::{Found, Located, kept_pieces};
use super::pool::Pool;
use super::reserve::{Reservation, Room};
use super::{Linker, Session, side_files};
use crate::Error;
use crate::inputs::Inputs;
use crate::scratch::write_edits;

pub(super) enum Attempt {
    Done {
        streams: Streams,
        warnings: Vec<String>,
    },
    /// The link must be repeated with this much room.
    TooSmall(Vec<Room>),
}

fn liveness(pass: &Pass, found: &[Found]) -> Liveness {
    let mut liveness = Liveness::none(pass);
    for (kept, same_address) in kept_pieces(pass.objects(), found) {
        same_address.iter().for_each(|found| liveness.fold(found.piece));
        liveness.keep(kept);
    }
    liveness
}

/// The streams for the image, if they are not all of `plan`'s: linkers leave out those in segment `__LLVM`.
fn streams_of_image(objects: &[&Object], found: &[Found], options: Options) -> Result<Option<Streams>, Error> {
    let left_out = |object: &Object| {
        object
            .sections()
            .iter()
            .any(|s| s.name == MACHO_RECORDS.as_bytes() && s.output.segment != MACHO_SEGMENT.as_bytes())
    };
    if !objects.iter().any(|object| left_out(object)) {
        return Ok(None);
    }
    let nothing = Object::new("", None);
    let pass = Pass::new(objects.iter().map(|&object| if left_out(object) { &nothing } else { object }), options)?;
    Ok(Some(pass.plan(&liveness(&pass, found))?.streams()))
}

/// The place in the file and the code of each live site, once that proves to be that site.
fn site_code<'i>(
    is_site: SiteCheck,
    image: &MachO<'i>,
    objects: &[&Object],
    plan: &Plan,
    addresses: &PerPiece<Address>,
) -> Result<Vec<(Offset, &'i [u8])>, Error> {
    let check = |(piece, site): (probelink::PieceId, &probelink::Site)| {
        let (object, address) = (objects[piece.object.0 as usize], addresses[piece] + site.branch.start);
        image.code_at(address).filter(|_| is_site(object, site, addresses[piece])).ok_or_else(|| {
            let (name, function) = (object.name(), site.function.escape_ascii());
            Error::Mismatch(format!(
                "{name}: {function}+{}: the image holds other code at {address}, where the site should be",
                site.branch.start
            ))
        })
    };
    plan.sites().map(check).collect()
}

/// All that goes into the image.
struct Contents {
    /// The bytes that the linker has not written already.
    patches: Vec<(Offset, Code)>,
    sections: Vec<Vec<u8>>,
    streams: Streams,
}

fn contents(
    plan: Plan,
    objects: &[&Object],
    found: &[Found],
    places: &[(SectionIndex, Address)],
    is_site: SiteCheck,
    image: &MachO,
) -> Result<Contents, Error> {
    let mut addresses = PerPiece::new(objects, Address(0));
    found.iter().for_each(|found| addresses[found.piece] = found.address);
    let (code, streams) = (site_code(is_site, image, objects, &plan, &addresses)?, plan.streams());
    let written = plan.finish(|piece| Some(addresses[piece]), |index| places.get(index.0).map(|place| place.1))?;
    let new = code.into_iter().zip(written.patches).filter(|((_, old), patch)| !old.starts_with(&patch.code));
    let patches = new.map(|((offset, _), patch)| (offset, patch.code)).collect();
    Ok(Contents { patches, sections: written.sections, streams })
}

pub(super) fn fill(
    session: &Session,
    linker: &dyn Linker,
    inputs: &Inputs,
    located: &Located,
    reservation: &Reservation,
    forecast: Option<Forecast>,
) -> Result<Attempt, Error> {
    let _span = tracing::debug_span!("fill").entered();
    let (output, found) = (&session.invocation.output, &located.found[..]);
    let objects = located.units.iter().map(|&unit| inputs.units[unit].object()).collect::<Result<Vec<_>, _>>()?;
    let pass;
    let plan = match forecast.and_then(|forecast| forecast.confirm(located, &objects)) {
        Some(plan) => plan,
        None => {
            pass = Pass::new(objects.iter().copied(), session.options())?;
            pass.plan(&liveness(&pass, found))?
        }
    };
    let warnings = [located.warnings.clone(), session.job.warnings(&plan)].concat();

    let mut bytes = map_private(session.scratch.image())?;
    let image = MachO::parse(&bytes).at(output)?;
    let generated = plan.generated().to_vec();
    let (thunks, dofs) = generated.split_at(generated.partition_point(|section| section.kind == GeneratedKind::Thunks));
    let pools = [(Pool::find(&image, reservation, true)?, thunks), (Pool::find(&image, reservation, false)?, dofs)];
    let Some(places) =
        pools.iter().map(|(pool, needed)| pool.allot(needed)).collect::<Option<Vec<_>>>().map(|places| places.concat())
    else {
        return Ok(Attempt::TooSmall(generated.iter().map(Room::from).collect()));
    };
    let Contents { patches, sections, streams } = rayon::in_place_scope(|scope| {
        scope.spawn(|_| {
            pools.iter().for_each(|(pool, _)| prepare_for_writing(&bytes, pool.file_range()));
            side_files::discard_own_map(session);
        });
        contents(plan, &objects, found, &places, linker.site_check(&image, reservation, located), &image)
    })?;
    let has_streams =
        objects.iter().any(|object| object.record_pieces().next().is_some() || !object.descriptors().is_empty());
    let own_streams = streams_of_image(&objects, found, session.options())?;

    let _span = tracing::debug_span!("write").entered();
    let mut editor = ImageEditor::new(&mut bytes);
    let edit = || {
        patches.iter().try_for_each(|(offset, code)| editor.write(*offset, code))?;
        for ((section, &(index, address)), contents) in generated.iter().zip(&places).zip(&sections) {
            let update = SectionUpdate { name: &section.name, flags: section.flags(), address, contents };
            editor.update_section(index, update)?;
        }
        pools.iter().try_for_each(|(pool, needed)| pool.retire_rest(needed, &mut editor))?;
        if has_streams && linker.names_winners() {
            let Streams { records, descriptors, .. } = own_streams.as_ref().unwrap_or(&streams);
            editor.repack_segment(
                MACHO_SEGMENT.as_bytes(),
                &[(MACHO_RECORDS, records), (MACHO_DESCRIPTORS, descriptors)],
            )?;
        }
        linker.tidy(&mut editor)?;
        editor.finish(linker.signing_identifier(session))
    };
    write_edits(session.scratch.image(), &edit().at(output)?).at(output)?;
    Ok(Attempt::Done { streams, warnings })
}
