//! Whether the code in an image is that of a function in an object.

use std::ops::Range;

use probelink::Offset;

/// A linker may rewrite the instruction around a relocation, as when it turns a load of an address into the address.
const BEFORE_RELOCATION: usize = 4;
const AFTER_RELOCATION: usize = 8;

/// The runs of a function of `size` bytes that a linker leaves as they are. `relocations` are in order.
pub(crate) fn fixed_parts(size: usize, relocations: impl IntoIterator<Item = Offset>) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let mut start = 0;
    for relocation in relocations {
        let place = (relocation.0 as usize).min(size);
        parts.push(start..place.saturating_sub(BEFORE_RELOCATION).max(start));
        start = (place + AFTER_RELOCATION).min(size);
    }
    parts.push(start..size);
    parts
}

/// Whether `linked` starts with `compiled`, apart from the bytes around `relocations`, which are in order.
pub(crate) fn same_code(compiled: &[u8], linked: &[u8], relocations: impl IntoIterator<Item = Offset>) -> bool {
    let is_same = |part: Range<usize>| compiled[part.clone()] == linked[part];
    linked.len() >= compiled.len() && fixed_parts(compiled.len(), relocations).into_iter().all(is_same)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bytes_around_a_relocation_may_differ() {
        let compiled = [0; 24];
        for changed in 0..compiled.len() {
            let mut linked = [0; 32];
            linked[changed] = 1;
            assert_eq!(same_code(&compiled, &linked, [Offset(8)]), (4..16).contains(&changed), "{changed}");
        }
        assert!(!same_code(&compiled, &compiled[1..], []));
    }
}
