//! The pseudo probes of a linked image, at the addresses of its symbols.

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use object::BinaryFormat;
use probelink::comdat::pseudo::{Guid, Reader};

use crate::demangle::microsoft_name_only;
use crate::error::Fallible;
use crate::load::Loaded;
use crate::pseudo::probes::PseudoProbes;
use crate::pseudo::streams::{Streams, damaged_descriptors, damaged_records};
use crate::symbols::CodeSymbol;

/// A PDB has no linkage names for static C++ functions, only those of the source. The descriptors have the first, from
/// which the second follows. Where two share a name in the source, they stay unplaced.
fn static_functions<'d>(image: &Loaded, streams: &'d Streams) -> Fallible<Vec<CodeSymbol<'d>>> {
    let mut mangled: HashMap<String, Vec<&[u8]>> = HashMap::default();
    let mut owners = HashSet::default();
    let mut reader = Reader::new(&streams.records, streams.order);
    while let Some(record) = reader.record(|_| {}).map_err(damaged_records)? {
        owners.insert(record.owner);
    }
    for symbol in image.symbols().code() {
        owners.remove(&Guid::of(symbol.name));
    }
    let mut reader = Reader::new(&streams.descriptors, streams.order);
    while let Some(descriptor) = reader.descriptor().map_err(damaged_descriptors)? {
        // The suffix that makes a static function's name unique is no part of the mangling.
        let without_suffix = descriptor.name.split_once_str(".__uniq.").map_or(descriptor.name, |parts| parts.0);
        if owners.remove(&descriptor.key.guid)
            && let Some(name) = microsoft_name_only(&without_suffix.to_str_lossy())
        {
            mangled.entry(name).or_default().push(descriptor.name);
        }
    }
    let mut found = Vec::new();
    for symbol in image.symbols().code().take_while(|_| !mangled.is_empty()) {
        if let Some([only]) = mangled.get(&*String::from_utf8_lossy(symbol.name)).map(Vec::as_slice) {
            found.push(CodeSymbol { name: only, ..symbol });
        }
    }
    Ok(found)
}

pub(crate) fn of_image(image: &Loaded) -> Fallible<PseudoProbes> {
    let Some(file) = &image.file else { return Ok(PseudoProbes::default()) };
    let Some(streams) = Streams::find(image, file)? else { return Ok(PseudoProbes::default()) };
    let mut symbols: Vec<CodeSymbol> = image.symbols().code().collect();
    if file.format() == BinaryFormat::Pe {
        symbols.extend(static_functions(image, &streams)?);
    }
    // Static functions can share a name, and only their order tells whose a record is.
    if file.format() == BinaryFormat::MachO {
        // Records are in the order of their objects, as symbols are. Folding and order files move only the code.
        symbols.sort_by_key(|symbol| symbol.position);
    } else {
        // Records are in the order of the code, and one stands for all that are folded into it.
        let mut seen = HashSet::default();
        symbols.retain(|symbol| seen.insert((symbol.address, symbol.name)));
    }
    Ok(PseudoProbes::decode(&streams, &symbols)?.sorted_by_address())
}
