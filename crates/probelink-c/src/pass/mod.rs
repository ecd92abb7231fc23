//! The pass by phase, for a linker with its own layout.

mod phases;
mod types;

use std::ffi::c_char;

pub use phases::probelink_pass;
use probelink::Address;
pub use types::*;

use crate::boundary::{exclusive, give, give_sized, guard, list, shared, string};
use crate::error::{probelink_error, probelink_status};
use crate::options::probelink_options;
use crate::owned::free;

/// Starts a pass with no objects. `options` is copied, and its `warn` is called only by `probelink_pass_plan`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_pass_new(
    options: *const probelink_options,
    pass: *mut *mut probelink_pass,
    error: *mut *mut probelink_error,
) -> probelink_status {
    // SAFETY: the caller vouches for each pointer that is not null.
    unsafe {
        guard(error, || {
            let options = probelink_options::read(options)?;
            give(pass, "pass", || Ok(Box::into_raw(Box::new(probelink_pass::new(options)))))
        })
    }
}

/// Frees a pass, in any phase.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_pass_free(pass: *mut probelink_pass) {
    // SAFETY: the caller owns the handle.
    unsafe { free(pass) }
}

/// Adds the next Mach-O, ELF or COFF object in link order, and gives the number of its pieces.
///
/// The bytes are not copied: they must stay, unchanged, until the pass is freed. Messages call the object `name`. One
/// that is refused is not added.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_pass_add_object(
    pass: *mut probelink_pass,
    name: *const c_char,
    bytes: *const u8,
    size: usize,
    piece_count: *mut u32,
    error: *mut *mut probelink_error,
) -> probelink_status {
    // SAFETY: the caller vouches for each pointer that is not null.
    unsafe {
        guard(error, || {
            let pass = exclusive(pass, "pass")?;
            let name = String::from_utf8_lossy(string(name, "name")?);
            give(piece_count, "piece_count", || pass.add_object(&name, list(bytes, size, "bytes")?))
        })
    }
}

/// Ends the adding of objects, and chooses one copy of each COMDAT.
///
/// Everything else starts out live, except for a weak Mach-O definition that a strong or an earlier one beats.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_pass_select(
    pass: *mut probelink_pass,
    error: *mut *mut probelink_error,
) -> probelink_status {
    // SAFETY: the caller vouches for each pointer that is not null.
    unsafe { guard(error, || exclusive(pass, "pass")?.select()) }
}

/// Describes a piece, from selection on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_pass_piece(
    pass: *const probelink_pass,
    id: probelink_piece_id,
    piece: *mut probelink_piece,
    error: *mut *mut probelink_error,
) -> probelink_status {
    // SAFETY: the caller vouches for each pointer that is not null.
    unsafe { guard(error, || give_sized(piece, "piece", |size| shared(pass, "pass")?.piece(id, size))) }
}

/// Says that a piece is `PROBELINK_LIVE`, `PROBELINK_DEAD` or `PROBELINK_FOLDED`, between selecting and planning.
///
/// A COMDAT that lost, and a piece that follows another, such as a pseudo-probe record, take no notice.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_pass_set_liveness(
    pass: *mut probelink_pass,
    id: probelink_piece_id,
    liveness: u32,
    error: *mut *mut probelink_error,
) -> probelink_status {
    // SAFETY: the caller vouches for each pointer that is not null.
    unsafe { guard(error, || exclusive(pass, "pass")?.set_liveness(id, liveness)) }
}

/// Decides every fate and every size, before any address exists.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_pass_plan(
    pass: *mut probelink_pass,
    plan: *mut probelink_plan,
    error: *mut *mut probelink_error,
) -> probelink_status {
    // SAFETY: the caller vouches for each pointer that is not null.
    unsafe { guard(error, || give_sized(plan, "plan", |size| exclusive(pass, "pass")?.plan(size))) }
}

/// Describes a live site, from the plan on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_pass_site(
    pass: *const probelink_pass,
    index: usize,
    site: *mut probelink_site,
    error: *mut *mut probelink_error,
) -> probelink_status {
    // SAFETY: the caller vouches for each pointer that is not null.
    unsafe { guard(error, || give_sized(site, "site", |size| shared(pass, "pass")?.site(index, size))) }
}

/// Describes a section to add, from the plan on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_pass_section(
    pass: *const probelink_pass,
    index: usize,
    section: *mut probelink_section,
    error: *mut *mut probelink_error,
) -> probelink_status {
    // SAFETY: the caller vouches for each pointer that is not null.
    unsafe { guard(error, || give_sized(section, "section", |size| shared(pass, "pass")?.section(index, size))) }
}

/// Gives a piece its address, between planning and finishing. Each piece with a live site needs one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_pass_place_piece(
    pass: *mut probelink_pass,
    id: probelink_piece_id,
    address: u64,
    error: *mut *mut probelink_error,
) -> probelink_status {
    // SAFETY: the caller vouches for each pointer that is not null.
    unsafe { guard(error, || exclusive(pass, "pass")?.place_piece(id, Address(address))) }
}

/// Gives a section its address, between planning and finishing. Each needs one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_pass_place_section(
    pass: *mut probelink_pass,
    index: usize,
    address: u64,
    error: *mut *mut probelink_error,
) -> probelink_status {
    // SAFETY: the caller vouches for each pointer that is not null.
    unsafe { guard(error, || exclusive(pass, "pass")?.place_section(index, Address(address))) }
}

/// Makes the patch of each site and the contents of each section.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_pass_finish(
    pass: *mut probelink_pass,
    error: *mut *mut probelink_error,
) -> probelink_status {
    // SAFETY: the caller vouches for each pointer that is not null.
    unsafe { guard(error, || exclusive(pass, "pass")?.finish()) }
}
