//! The whole pass above the object readers.

#![no_main]

use probelink::{Address, Options, Pass, Reader};
use probelink_formats::{archive, fat};

fn link(bytes: &[u8]) -> Result<(), probelink::Error> {
    _ = probelink::apply("fuzz.o", bytes);
    let object = Reader::new().read("fuzz.o", bytes)?;
    let mut estimate = probelink::Estimate::default();
    estimate.add(&object);
    estimate.sections();
    for objects in [&[&object][..], &[&object, &object]] {
        let pass = Pass::new(objects.iter().copied(), Options::default())?;
        let plan = pass.plan(&pass.resolve_weak_definitions())?;
        let (layout, _, _) = (plan.layout()?, plan.streams(), plan.hash_conflicts());
        plan.finish(|piece| Some(Address(0) + layout.place(piece)?.offset), |_| Some(Address(0x10000)))?;
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = link(bytes);
    if let Ok(members) = archive::members(bytes) {
        _ = archive::rebuild(bytes, &members.iter().map(|member| member.bytes.unwrap_or_default()).collect::<Vec<_>>());
    }
    if let Ok(slices) = fat::slices(bytes) {
        _ = fat::rebuild(bytes, &slices.iter().map(|slice| slice.bytes).collect::<Vec<_>>());
    }
});
