//! The sites of kept code.

use probelink_comdat::{Fate, Fates, ObjectId, PieceId};
use probelink_dtrace::dof::Anchor;

use crate::arch::{ArchHandler, Branch, Flow, Mode};
use crate::liveness::Liveness;
use crate::object::{Object, Site};

/// Plain calls of one piece and one instruction set that follow each other in their object, or one site of another
/// kind. A link can have far fewer of these than sites.
#[derive(Clone, Copy)]
pub(super) struct Run<'p, 'a> {
    pub piece: PieceId,
    /// Never empty.
    pub sites: &'p [Site<'a>],
    pub handler: &'a dyn ArchHandler,
    pub mode: Mode,
    pub needs_thunk: bool,
}

/// In output order.
pub(super) struct LiveSites<'p, 'a> {
    pub runs: Vec<Run<'p, 'a>>,
    pub count: usize,
}

fn share_a_run(first: &Site, second: &Site) -> bool {
    let are_calls = first.branch.flow == Flow::Call && second.branch.flow == Flow::Call;
    first.piece == second.piece && first.branch.mode == second.branch.mode && are_calls
}

impl<'p, 'a> LiveSites<'p, 'a> {
    pub fn new(objects: &'p [&'p Object<'a>], fates: &Fates, liveness: &Liveness) -> Self {
        let position = |run: &Run| (liveness.verdict(run.piece).1, run.piece);
        let mut runs = Vec::new();
        for (id, object) in (0..).map(ObjectId).zip(objects) {
            let Some(handler) = object.handler() else { continue };
            let first = runs.len();
            for sites in object.sites().chunk_by(share_a_run) {
                let piece = id.piece(sites[0].piece);
                if fates[piece] == Fate::Kept {
                    let Branch { mode, flow, .. } = sites[0].branch;
                    runs.push(Run { piece, sites, handler, mode, needs_thunk: flow != Flow::Call });
                }
            }
            // Linkers mostly keep objects in order, which leaves nothing for the last sort to move.
            runs[first..].sort_by_key(position);
        }
        runs.sort_by_key(position);
        Self { count: runs.iter().map(|run| run.sites.len()).sum(), runs }
    }

    /// Each run is an anchor, from which DOFs count the places of its sites.
    pub fn anchors(&self) -> impl Iterator<Item = (Anchor, &Run<'p, 'a>)> {
        (0..).map(Anchor).zip(&self.runs)
    }

    pub fn run(&self, anchor: Anchor) -> &Run<'p, 'a> {
        &self.runs[anchor.0 as usize]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Anchor, &'p Site<'a>)> {
        // `flat_map` would not know its length.
        let mut anchor = Anchor(0);
        let mut index = 0;
        (0..self.count).map(move |_| {
            if index == self.run(anchor).sites.len() {
                anchor.0 += 1;
                index = 0;
            }
            index += 1;
            (anchor, &self.run(anchor).sites[index - 1])
        })
    }
}
