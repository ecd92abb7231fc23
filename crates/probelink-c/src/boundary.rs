//! Reading and writing through the caller's pointers. Each function here trusts that a pointer that is not null is what
//! the header asks for.

use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::probelink_error;
use crate::error::probelink_status::{self, PROBELINK_ERROR_INTERNAL, PROBELINK_OK};

pub(crate) type Result<T> = std::result::Result<T, probelink_error>;

fn null(name: &str) -> probelink_error {
    probelink_error::argument(format_args!("`{name}` is null"))
}

/// Runs the body of a C function, and reports how it ended.
pub(crate) unsafe fn guard(error: *mut *mut probelink_error, body: impl FnOnce() -> Result<()>) -> probelink_status {
    let internal = |_| Err(probelink_error::new(PROBELINK_ERROR_INTERNAL, "an internal fault in probelink"));
    let failure = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(internal).err();
    let status = failure.as_ref().map_or(PROBELINK_OK, probelink_error::status);
    if !error.is_null() {
        // SAFETY: it is not null, so the caller has made space.
        unsafe { error.write(failure.map_or(std::ptr::null_mut(), |failure| Box::into_raw(Box::new(failure)))) };
    }
    status
}

pub(crate) unsafe fn shared<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: null is refused, and the caller vouches for the rest.
    unsafe { pointer.as_ref() }.ok_or_else(|| null(name))
}

pub(crate) unsafe fn exclusive<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut T> {
    // SAFETY: null is refused, and the caller vouches for the rest.
    unsafe { pointer.as_mut() }.ok_or_else(|| null(name))
}

/// An empty list may be null.
pub(crate) unsafe fn list<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    if start.is_null() {
        return Err(null(name));
    }
    if count > isize::MAX as usize / size_of::<T>() {
        return Err(probelink_error::argument(format_args!("`{name}` is larger than memory")));
    }
    // SAFETY: the caller vouches for `count` elements.
    Ok(unsafe { std::slice::from_raw_parts(start, count) })
}

pub(crate) unsafe fn string<'a>(pointer: *const c_char, name: &str) -> Result<&'a [u8]> {
    if pointer.is_null() {
        return Err(null(name));
    }
    // SAFETY: the caller vouches for its NUL.
    Ok(unsafe { CStr::from_ptr(pointer) }.to_bytes())
}

/// Writes an output, which is only computed if there is somewhere to put it.
pub(crate) unsafe fn give<T>(output: *mut T, name: &str, value: impl FnOnce() -> Result<T>) -> Result<()> {
    if output.is_null() {
        return Err(null(name));
    }
    // SAFETY: it is not null, so the caller has made space.
    unsafe { output.write(value()?) };
    Ok(())
}

/// The `size` at the start of a struct that can grow. `T` is its first version so far, so none may be smaller.
unsafe fn declared_size<T>(pointer: *const T, name: &str) -> Result<usize> {
    // SAFETY: every version starts with its size.
    let size = *unsafe { shared(pointer.cast::<usize>(), name) }?;
    if size < size_of::<T>() {
        return Err(probelink_error::argument(format_args!("`{name}->size` is {size}, and must be its sizeof")));
    }
    Ok(size)
}

/// Reads a struct that can grow. One of a later version will do, if it asks for nothing that this version lacks.
pub(crate) unsafe fn read_sized<T: Copy>(pointer: *const T, name: &str) -> Result<T> {
    // SAFETY: the struct has as many bytes as it declares, and they start with a `T`.
    unsafe {
        let later_fields =
            list(pointer.wrapping_add(1).cast::<u8>(), declared_size(pointer, name)? - size_of::<T>(), name)?;
        if later_fields.iter().any(|&byte| byte != 0) {
            return Err(probelink_error::argument(format_args!("`{name}` sets a field of a later libprobelink")));
        }
        Ok(pointer.read())
    }
}

/// Fills a struct that can grow. `value` gets the size, so that the caller can use the struct again.
pub(crate) unsafe fn give_sized<T>(output: *mut T, name: &str, value: impl FnOnce(usize) -> Result<T>) -> Result<()> {
    // SAFETY: the struct has space for a `T`.
    unsafe {
        let size = declared_size(output, name)?;
        give(output, name, || value(size))
    }
}
