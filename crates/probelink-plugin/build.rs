//! Gives the library the name under which ld64 asks for it, so that `dlopen` finds a preloaded copy.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_VENDOR").is_ok_and(|vendor| vendor != "apple")
        && std::env::var_os("CARGO_CFG_UNIX").is_some()
    {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,/usr/lib/libdtrace.dylib");
    }
}
