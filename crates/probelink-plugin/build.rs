//! Gives the library the name under which ld64 asks for it, so that `dlopen` finds a preloaded copy.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_VENDOR").is_ok_and(|vendor| vendor == "apple") {
        // The default would be its path in the build directory.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libprobelink_plugin.dylib");
    } else if std::env::var_os("CARGO_CFG_UNIX").is_some() {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,/usr/lib/libdtrace.dylib");
    }
}
