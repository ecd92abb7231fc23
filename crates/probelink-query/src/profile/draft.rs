//! What both kinds of profile are made from, and what they give.

use crate::load::Loaded;
use crate::profile::code::Code;
use crate::profile::counts::Counts;
use crate::profile::coverage::Coverage;
use crate::profile::trace::Trace;
use crate::profile::tree::Tree;

/// An image, and its samples at its own addresses.
pub(super) struct Sampled<'s, 'a> {
    pub image: &'s Loaded<'a>,
    pub file: &'s object::File<'a>,
    pub code: &'s Code<'a>,
    pub trace: &'s Trace,
    pub counts: Counts,
}

/// A profile that has not been judged yet.
#[derive(Default)]
pub(super) struct Draft {
    pub tree: Tree,
    pub coverage: Coverage,
    pub warnings: Vec<String>,
}
