//! Whether the code in an image is that of a function in an object.

use probelink::Offset;

/// A linker may rewrite the instruction around a relocation, as when it turns a load of an address into the address.
const BEFORE_RELOCATION: usize = 4;
const AFTER_RELOCATION: usize = 8;

/// Whether `linked` starts with `compiled`, apart from the bytes around `relocations`, which are in order.
pub(crate) fn same_code(compiled: &[u8], linked: &[u8], relocations: impl IntoIterator<Item = Offset>) -> bool {
    let Some(linked) = linked.get(..compiled.len()) else { return false };
    let mut start = 0;
    for relocation in relocations {
        let place = (relocation.0 as usize).min(compiled.len());
        let end = place.saturating_sub(BEFORE_RELOCATION).max(start);
        if compiled[start..end] != linked[start..end] {
            return false;
        }
        start = (place + AFTER_RELOCATION).min(compiled.len());
    }
    compiled[start..] == linked[start..]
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
