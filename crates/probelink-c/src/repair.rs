//! Repairs a finished ELF image, from bytes to bytes.

use std::ffi::{CString, c_char};

use crate::boundary::{give, guard, list, string};
use crate::error::{probelink_error, probelink_status};
use crate::owned::{c_text, free};

/// A repaired image, with what was done to it and what is still wrong.
#[derive(Debug)]
pub struct probelink_repair {
    /// None if the image needs no change.
    image: Option<Vec<u8>>,
    changes: Vec<CString>,
    faults: Vec<CString>,
}

/// Repairs the SystemTap probes of a linked ELF image, as `probelink repair` does. It reads and writes no file.
///
/// Messages call the image `name`. The caller frees `*repair` with `probelink_repair_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_repair_new(
    name: *const c_char,
    image: *const u8,
    image_size: usize,
    repair: *mut *mut probelink_repair,
    error: *mut *mut probelink_error,
) -> probelink_status {
    // SAFETY: the caller vouches for each pointer that is not null.
    unsafe {
        guard(error, || {
            let name = String::from_utf8_lossy(string(name, "name")?);
            let image = list(image, image_size, "image")?;
            give(repair, "repair", || {
                let done = probelink::repair(&name, image)?;
                Ok(Box::into_raw(Box::new(probelink_repair {
                    image: (!done.changes().is_empty()).then(|| done.to_bytes()),
                    changes: done.changes().iter().map(c_text).collect(),
                    faults: done.faults().iter().map(c_text).collect(),
                })))
            })
        })
    }
}

/// The bytes of the new image. It is null if the image needs no change, or `repair` is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_repair_image(repair: *const probelink_repair) -> *const u8 {
    // SAFETY: the caller vouches for a handle that is not null.
    unsafe { repair.as_ref() }.and_then(|repair| repair.image.as_ref()).map_or(std::ptr::null(), Vec::as_ptr)
}

/// How many bytes `probelink_repair_image` gives. It is 0 if that is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_repair_image_size(repair: *const probelink_repair) -> usize {
    // SAFETY: the caller vouches for a handle that is not null.
    unsafe { repair.as_ref() }.and_then(|repair| repair.image.as_ref()).map_or(0, Vec::len)
}

/// One line on something that was done, in UTF-8. It is null past the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_repair_change(repair: *const probelink_repair, index: usize) -> *const c_char {
    // SAFETY: the caller vouches for a handle that is not null.
    unsafe { repair.as_ref() }.and_then(|repair| repair.changes.get(index)).map_or(std::ptr::null(), |it| it.as_ptr())
}

/// One line on a fault that only a new link can cure, in UTF-8. It is null past the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_repair_fault(repair: *const probelink_repair, index: usize) -> *const c_char {
    // SAFETY: the caller vouches for a handle that is not null.
    unsafe { repair.as_ref() }.and_then(|repair| repair.faults.get(index)).map_or(std::ptr::null(), |it| it.as_ptr())
}

/// Frees a repair, with its image and its lines.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn probelink_repair_free(repair: *mut probelink_repair) {
    // SAFETY: the caller owns the handle.
    unsafe { free(repair) }
}
