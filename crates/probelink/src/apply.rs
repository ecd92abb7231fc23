//! An object that any linker takes: its sites are patched, and its DTrace symbols are gone.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use probelink_comdat::Offset;
use probelink_formats::macho::{CODE_FLAGS, MachO, ObjectRewrite, RelocationChange};

use crate::arch::{Flow, Mode, NamedThunks};
use crate::error::Error;
use crate::read::macho::is_dtrace;
use crate::read::{Probes, Reader};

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
    let mut changes = HashMap::new();
    let mut needed_thunks = BTreeMap::new();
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
                needed_thunks.insert(name.clone(), (handler, site));
                RelocationChange::Retarget(name.into_bytes())
            }
        };
        changes.insert((piece.section, Offset(piece.offset.0 + u64::from(site.relocation))), change);
    }
    let mut thunks = NamedThunks::default();
    for (name, (handler, site)) in needed_thunks {
        thunks.add(&name, handler, site.branch.mode, site.branch.flow, site.symbol.kind());
    }
    let new_section = thunks.into_section(SECTION, CODE_FLAGS);
    let rewrite = ObjectRewrite { drop_symbol: &is_dtrace, changes, new_section };
    MachO::parse(bytes)
        .and_then(|file| rewrite.apply(&file))
        .map(Cow::Owned)
        .map_err(|cause| Error::format(name, cause))
}
