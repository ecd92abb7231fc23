//! The files that a link reads: finding them, opening them, and what a first look at each tells.

pub(crate) mod darwin_search;
pub(crate) mod directives;
pub(crate) mod elf_or_pe_search;
pub(crate) mod labels;
pub(crate) mod lists;
pub(crate) mod pipes;
pub(crate) mod same_code;
pub(crate) mod scan;
pub(crate) mod store;
