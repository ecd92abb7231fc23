//! Plans with what the linker kept, and writes the result into its image.

use probelink::comdat::{PerPiece, SectionIndex};
use probelink::section_names::{MACHO_DESCRIPTORS, MACHO_RECORDS, MACHO_SEGMENT};
use probelink::{Address, GeneratedKind, GeneratedSection, Liveness, Object, Offset, Options, Pass, Plan, Streams};
use probelink_files::{At, map_private, prepare_for_writing};
use probelink_formats::macho::{ImageEditor, MachO, SectionUpdate};

use super::linkers::SiteCheck;
use super::locate::{Found, Located};
use super::reserve::{Reservation, Room};
use super::{Linker, Session, side_files};
use crate::Error;
use crate::inputs::Inputs;
use crate::scratch::write_edits;

/// What a reserved section that nothing needs is called. Removing its header would renumber the others.
const UNUSED_SECTION: &str = "__probe_unused";

pub(super) enum Attempt {
    Done {
        streams: Streams,
        warnings: Vec<String>,
    },
    /// The link must be repeated with this much room.
    TooSmall(Vec<Room>),
}

/// Touches about as much heap as [`fill`] will use, so that the page faults fall in the linker's time.
pub(super) fn fault_in_memory(reservation: &Reservation) {
    const BYTES_PER_DOF_BYTE: u64 = 3;
    const MOST: u64 = 32 << 20;
    let size = BYTES_PER_DOF_BYTE * reservation.sections.iter().map(|room| room.size).sum::<u64>();
    std::hint::black_box(vec![1u8; size.min(MOST) as usize]);
}

/// Of the pieces at one address, the linker kept the one to which it gives a size, and folded the others into it.
fn liveness(pass: &Pass, found: &[Found]) -> Liveness {
    let mut liveness = Liveness::none(pass);
    let own_size = |found: &Found| {
        pass.objects()[found.piece.object.0 as usize]
            .pieces()
            .get(found.piece.piece.0 as usize)
            .map_or(0, |piece| piece.size)
    };
    for same_address in found.chunk_by(|a, b| a.address == b.address) {
        let Some(kept) = same_address.iter().rev().max_by_key(|found| found.size) else { continue };
        // `--icf=safe_thunks` leaves one branch where a folded function's address matters.
        if kept.size == 4 && own_size(kept) > 4 {
            continue;
        }
        same_address.iter().for_each(|found| liveness.fold(found.piece));
        liveness.keep(kept.piece);
    }
    liveness
}

/// The reserved sections of one kind, which lie back to back in the image.
#[derive(Default)]
struct Pool {
    sections: Vec<SectionIndex>,
    start: Address,
    offset: Offset,
    size: u64,
}

impl Pool {
    fn find(image: &MachO, reservation: &Reservation, thunks: bool) -> Result<Self, Error> {
        let mut found = Vec::new();
        for room in reservation.sections.iter().filter(|room| room.holds_thunks == thunks) {
            let mut sections = (0..).map(SectionIndex).zip(image.sections());
            let section =
                sections.find(|(_, section)| section.name == room.name.as_bytes() && section.size == room.size);
            found.push(section.ok_or_else(|| {
                Error::Mismatch(format!("the linker dropped, renamed or resized section {}", room.name))
            })?);
        }
        found.sort_by_key(|(_, section)| section.address);
        let (start, offset) = found.first().map(|(_, first)| (first.address, first.offset)).unwrap_or_default();
        let mut pool = Self { start, offset, ..Self::default() };
        let first_segment = image.segments().iter().find(|segment| segment.offset.0 == 0 && segment.file_size > 0);
        for (index, section) in found {
            // dyld finds a DOF relative to the header.
            let near_header = thunks || first_segment.is_some_and(|segment| segment.name == section.segment);
            if section.address != pool.start + Offset(pool.size) || !near_header {
                return Err(Error::Mismatch(format!(
                    "the linker moved section {} away from its place",
                    section.full_name()
                )));
            }
            pool.sections.push(index);
            pool.size += section.size;
        }
        Ok(pool)
    }

    /// The header and address of each of `needed`, if they all fit.
    fn allot(&self, needed: &[GeneratedSection]) -> Option<Vec<(SectionIndex, Address)>> {
        let fits =
            needed.len() <= self.sections.len() && needed.iter().map(|section| section.size).sum::<u64>() <= self.size;
        let starts =
            needed.iter().scan(self.start, |next, section| Some(std::mem::replace(next, *next + Offset(section.size))));
        fits.then(|| self.sections.iter().copied().zip(starts).collect())
    }

    /// Empties the sections that `needed` leaves over.
    fn retire_rest(
        &self,
        needed: &[GeneratedSection],
        editor: &mut ImageEditor,
    ) -> Result<(), probelink_formats::FormatError> {
        let address = self.start + Offset(needed.iter().map(|section| section.size).sum());
        let unused = SectionUpdate { name: UNUSED_SECTION, flags: 0, address, contents: &[] };
        self.sections.iter().skip(needed.len()).try_for_each(|&index| editor.update_section(index, unused))
    }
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

/// The place in the file of each live site, once the bytes there prove to be that site.
fn site_offsets(
    is_site: SiteCheck,
    image: &MachO,
    pass: &Pass,
    plan: &Plan,
    addresses: &PerPiece<Address>,
) -> Result<Vec<Offset>, Error> {
    let check = |(piece, site): (probelink::PieceId, &probelink::Site)| {
        let (object, address) = (pass.objects()[piece.object.0 as usize], addresses[piece] + site.branch.start);
        let offset =
            image.code_at(address).filter(|_| is_site(object, site, addresses[piece])).map(|(offset, _)| offset);
        offset.ok_or_else(|| {
            let (name, function) = (object.name(), site.function.escape_ascii());
            Error::Mismatch(format!(
                "{name}: {function}+{}: the image holds other code at {address}, where the site should be",
                site.branch.start
            ))
        })
    };
    plan.sites().map(check).collect()
}

pub(super) fn fill(
    session: &Session,
    linker: &dyn Linker,
    inputs: &Inputs,
    located: &Located,
    reservation: &Reservation,
) -> Result<Attempt, Error> {
    let _span = tracing::debug_span!("fill").entered();
    let output = &session.invocation.output;
    let objects = located.units.iter().map(|&unit| inputs.units[unit].object()).collect::<Result<Vec<_>, _>>()?;
    let mut options = session.job.link.options;
    options.omit_dof |= session.invocation.no_dof;
    let pass = Pass::new(objects.iter().copied(), options)?;
    let mut bytes = map_private(session.scratch.image())?;
    let image = MachO::parse(&bytes).at(output)?;
    let (thunk_pool, dof_pool) = (Pool::find(&image, reservation, true)?, Pool::find(&image, reservation, false)?);
    let mut addresses = PerPiece::new(&objects, Address(0));
    // Planning uses one thread, so another does the chores.
    let plan = rayon::in_place_scope(|scope| {
        scope.spawn(|_| {
            located.found.iter().for_each(|found| addresses[found.piece] = found.address);
            side_files::discard_own_map(session);
            prepare_for_writing(&bytes, dof_pool.offset.0 as usize..(dof_pool.offset.0 + dof_pool.size) as usize);
        });
        pass.plan(&liveness(&pass, &located.found))
    })?;

    let generated = plan.generated().to_vec();
    let (thunks, dofs) = generated.split_at(generated.partition_point(|section| section.kind == GeneratedKind::Thunks));
    let pools = [(thunk_pool, thunks), (dof_pool, dofs)];
    let Some(places) =
        pools.iter().map(|(pool, needed)| pool.allot(needed)).collect::<Option<Vec<_>>>().map(|places| places.concat())
    else {
        return Ok(Attempt::TooSmall(generated.iter().map(Room::from).collect()));
    };
    let offsets = site_offsets(linker.site_check(&image, reservation, located), &image, &pass, &plan, &addresses)?;
    let (streams, warnings) = (plan.streams(), [located.warnings.clone(), session.job.warnings(&plan)].concat());
    let written = plan.finish(|piece| Some(addresses[piece]), |index| places.get(index.0).map(|place| place.1))?;
    // Mostly the linker has written the same no-op already, and the page need not be touched.
    let patches = offsets.into_iter().zip(written.patches.iter().map(|patch| patch.code));
    let patches: Vec<_> = patches.filter(|(offset, code)| !bytes[offset.0 as usize..].starts_with(code)).collect();
    let has_streams =
        objects.iter().any(|object| object.record_pieces().next().is_some() || !object.descriptors().is_empty());
    let own_streams = streams_of_image(&objects, &located.found, options)?;

    let _span = tracing::debug_span!("write").entered();
    let mut editor = ImageEditor::new(&mut bytes);
    let edit = || {
        patches.iter().try_for_each(|(offset, code)| editor.write(*offset, code))?;
        for ((section, &(index, address)), contents) in generated.iter().zip(&places).zip(&written.sections) {
            editor.update_section(
                index,
                SectionUpdate { name: &section.name, flags: section.flags(), address, contents },
            )?;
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
