//! Judges SystemTap notes without a map: by the image's code and symbols, and by the objects that the scan has found.

use foldhash::HashSet;
use probelink::{Address, Offset};
use probelink_files::At;
use probelink_formats::stapsdt::{Layout, Note};

use crate::elf::site::{Finding, Identity, Probe};
use crate::error::Error;
use crate::inputs::scan::LinkInputs;
use crate::sections::image::Image;
use crate::sections::symbols::{Function, functions_of};

/// A site, by its place in its function.
#[derive(PartialEq, Eq, Hash)]
struct InFunction<'n> {
    function: &'n [u8],
    offset: Offset,
    probe: Probe<'n>,
}

/// The notes of the scanned objects.
#[derive(Default)]
struct Known<'n> {
    probes: HashSet<Probe<'n>>,
    /// What a note looks like if the linker has dropped its code.
    unlinked: HashSet<Identity<'n>>,
    in_functions: HashSet<InFunction<'n>>,
}

impl<'a> Known<'a> {
    fn of(inputs: &LinkInputs<'a>) -> Result<Self, Error> {
        let mut known = Self::default();
        for input in inputs.all.iter().filter(|input| input.summary.has_notes) {
            for unlinked in &input.elf_or_coff(&inputs.store.files)?.notes {
                let identity = Identity::of(&unlinked.note);
                known.probes.insert(identity.probe);
                known.unlinked.insert(identity);
                let place = InFunction { function: unlinked.function, offset: unlinked.offset, probe: identity.probe };
                known.in_functions.insert(place);
            }
        }
        Ok(known)
    }
}

/// The names of the function that holds `address`. `functions` are by address.
fn functions_at<'f, 'n>(functions: &'f [Function<'n>], Address(address): Address) -> Vec<&'f Function<'n>> {
    let before = &functions[..functions.partition_point(|function| function.extent.start <= address)];
    let start = before.last().map(|last| last.extent.start);
    let aliases = before.iter().rev().take_while(|function| Some(function.extent.start) == start);
    aliases.filter(|function| function.extent.contains(&address)).collect()
}

/// One finding for each of `notes`, of a link whose linker may have left the notes of code that it has dropped.
pub(super) fn findings(
    notes: &[Note],
    image: &Image,
    inputs: &LinkInputs,
    has_lto: bool,
) -> Result<Vec<Finding>, Error> {
    let layout = Layout::of(image.bytes).at(&image.path)?;
    let known = Known::of(inputs)?;
    let mut functions = functions_of(&image.file).at(&image.path)?;
    functions.sort_by_key(|function| function.extent.start);

    let judge = |note: &Note| {
        let identity = Identity::of(note);
        let around = functions_at(&functions, note.site);
        let is_in_its_function = around.iter().any(|function| {
            let offset = Offset(note.site.0 - function.extent.start);
            known.in_functions.contains(&InFunction { function: function.name, offset, probe: identity.probe })
        });
        let looks_unlinked = known.unlinked.contains(&identity);
        if !layout.has_code_at(note.site) {
            Finding::STRIPPED
        } else if is_in_its_function {
            Finding::SOME_SITE
        } else if looks_unlinked && (!around.is_empty() || !layout.has_no_op_at(note.site)) {
            // Its offset happens to be an address of other code.
            Finding::STRIPPED
        } else if !looks_unlinked && !has_lto && known.probes.contains(&identity.probe) {
            // The linker has given it an address.
            Finding::SOME_SITE
        } else {
            Finding::UNPROVEN
        }
    };
    Ok(notes.iter().map(judge).collect())
}
