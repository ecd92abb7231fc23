//! An object that any linker takes: its sites are patched, and its DTrace symbols are gone.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use probelink_comdat::{Alignment, Offset};
use probelink_formats::macho::{CODE_FLAGS, MachO, NewSection, NewSymbol, ObjectRewrite, RelocationChange};

use crate::arch::{Flow, Mode};
use crate::read::is_dtrace;
use crate::{Error, Probes, Reader};

/// Not that of a link's thunks, which a later `probelink link` must be able to tell from these.
const SECTION: &str = "__probe_returns";

/// Patches the sites of a Mach-O object for good: nothing describes them, so nothing can trace them.
///
/// A jump becomes a return, or goes to a thunk in a new section where the return does not fit. Any file without DTrace
/// symbols comes back as it is.
pub fn apply<'a>(name: &str, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>, Error> {
    let _span = tracing::debug_span!("apply", name).entered();
    if !Probes::of(name, bytes)?.dtrace {
        return Ok(Cow::Borrowed(bytes));
    }
    let object = Reader::new().read(name, bytes)?;
    let (mut changes, mut thunks) = (HashMap::new(), BTreeMap::new());
    for (site, handler) in object.sites().iter().filter_map(|site| Some((site, object.handler()?))) {
        let (piece, branch, kind) = (&object[site.piece], &site.branch, site.symbol.kind());
        let in_place = if branch.flow == Flow::Call {
            Some(handler.no_op(branch.mode, kind))
        } else {
            handler.silence(branch, kind)
        };
        let change = match in_place {
            Some(code) => RelocationChange::Patch(Offset(piece.offset.0 + branch.start.0), code.to_vec()),
            None => {
                let thumb = branch.mode == Mode::Alternate;
                let name =
                    format!("_probelink.{}.{}{}", kind.name(), branch.flow.name(), if thumb { ".thumb" } else { "" });
                thunks.entry(name.clone()).or_insert_with(|| (handler.thunk(branch.mode, branch.flow, kind), thumb));
                RelocationChange::Retarget(name.into_bytes())
            }
        };
        changes.insert((piece.section, Offset(piece.offset.0 + site.relocation.0)), change);
    }
    let (mut contents, mut symbols) = (Vec::new(), Vec::new());
    for (name, (thunk, thumb)) in thunks {
        symbols.push(NewSymbol { name: name.into_bytes(), offset: Offset(contents.len() as u64), thumb });
        contents.extend(thunk.code);
    }
    let (alignment, size) = (Alignment::from_bytes(4).unwrap_or_default(), contents.len() as u64);
    let new_section = (size > 0).then(|| NewSection {
        name: SECTION.to_owned(),
        flags: CODE_FLAGS,
        alignment,
        contents,
        size,
        symbols,
    });
    let rewrite = ObjectRewrite { drop_symbol: &is_dtrace, changes, new_section };
    MachO::parse(bytes)
        .and_then(|file| rewrite.apply(&file))
        .map(Cow::Owned)
        .map_err(|cause| Error::format(name, cause))
}
