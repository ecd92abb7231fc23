//! One file for each linker, with all that we know of it: how it is recognised, which of its options take an operand,
//! what evidence it can give and how to ask for that, and its faults.
//!
//! The rest of the driver knows a linker only through the traits of [`interface`]. To add a linker, write its file, and
//! list it in [`identify`].

pub(crate) mod dialect;
pub(crate) mod identify;
pub(crate) mod interface;

// What several linkers have in common.
mod darwin;
mod gnu;
mod lld;

mod gnu_ld;
mod gold;
mod ld64;
mod ld64_lld;
mod ld_lld;
mod ld_prime;
mod lld_link;
mod mold;
mod unknown;
mod wild;
mod zig;

#[cfg(test)]
mod help_tests;
