//! Every question about an image.

#![no_main]

use std::sync::LazyLock;

use probelink_query::{Address, Image, OpenOptions, btf, demangle, profile};

static FILE: LazyLock<tempfile::NamedTempFile> = LazyLock::new(|| tempfile::NamedTempFile::new().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    std::fs::write(FILE.path(), bytes).unwrap();
    let Ok(image) = Image::open(FILE.path(), &OpenOptions::default()) else { return };
    let mut options = btf::Options::default();
    options.ext = true;
    _ = (
        image.check(),
        btf::export(&image, options),
        image.files(),
        image.units(),
        image.lines(Address(0)..Address(u64::MAX)),
    );
    _ = image.pseudo_probes().map(|probes| probes.iter().take(100).map(|probe| probe.inline_stack()).count());
    for function in image.functions().iter().take(4) {
        let address = function.address;
        _ = (
            demangle(&function.name),
            image.detailed_frames(address),
            image.inlinee_lines(address, 0),
            image.variable(address),
        );
        _ = image.dtrace_sites_at(address);
        let mut samples = profile::Samples::default();
        samples.add(format!("1\n{address}-{address}:1\n1\n{address}->{address}:1").as_bytes()).unwrap();
        samples.add(format!("{address} 1").as_bytes()).unwrap();
        _ = profile::generate(&image, &samples, profile::Options::default());
    }
});
