//! Repairs an image. The repair itself refuses to change what the kernel would load.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(repair) = probelink::repair("image", bytes) else { return };
    if repair.changes().is_empty() {
        assert!(repair.to_bytes() == bytes);
    } else {
        repair.write_to(std::io::sink()).unwrap();
    }
});
