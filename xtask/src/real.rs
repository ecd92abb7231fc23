//! Real programs, compiled with probes: Tcl with DTrace's, and googletest with pseudo probes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use probelink::dtrace::provider::Providers;
use rayon::prelude::*;
use testkit::{Run, files_in, name_of, run, tools};

use crate::debian::debian_source;

const GOOGLETEST: &str = "/usr/src/googletest";

fn compile_all(sources: &[PathBuf], directory: &Path, compiler: impl Fn() -> Run + Sync) -> Result<()> {
    sources
        .par_iter()
        .try_for_each(|source| compiler().words("-w -O2 -c").arg(source).inside(directory).text().map(drop))
}

pub fn write_header(provider_file: &Path, header: &Path) -> Result<()> {
    let providers = Providers::parse(&name_of(provider_file), &fs::read_to_string(provider_file)?)?;
    Ok(fs::write(header, providers.header(&name_of(header)))?)
}

fn defines(prefix: &str, names: &str) -> Vec<String> {
    names.split_whitespace().map(|name| format!("-D{prefix}{name}")).collect()
}

/// The portable part of Tcl 8.6, with a header from our own generator.
pub fn tcl(directory: &Path, flags: &str) -> Result<()> {
    debian_source("tcl8.6", &directory.join("source"))?;
    write_header(&directory.join("source/generic/tclDTrace.d"), &directory.join("tclDTrace.h"))?;
    let left_out = ["Test", "StubLib", "PkgConfig", "UniData", "Zlib", "Main", "LoadNone"];
    let mut sources = files_in(&directory.join("source/generic"), ".c");
    sources.retain(|source| {
        name_of(source).starts_with("tcl") && !left_out.iter().any(|part| name_of(source).contains(part))
    });
    compile_all(&sources, directory, || {
        run("clang-22")
            .words(flags)
            .words("-I. -Isource/generic -Isource/unix -Isource/libtommath -isystem")
            .arg(tools::macos_headers())
            .args(defines("HAVE_", "UNISTD_H SYS_TIME_H STDINT_H INTPTR_T UINTPTR_T"))
            .args(defines("HAVE_STRUCT_", "ADDRINFO SOCKADDR_STORAGE IN6_ADDR SOCKADDR_IN6"))
            .args(defines("", "BUILD_tcl USE_DTRACE TIME_WITH_SYS_TIME TCL_WIDE_INT_IS_LONG TCL_TOMMATH MP_PREC=4"))
    })
}

/// googletest, googlemock and the first eight samples.
fn googletest(directory: &Path, compiler: impl Fn() -> Run + Sync) -> Result<()> {
    let root = Path::new(GOOGLETEST);
    let parts = ["googlemock/src", "googletest/src", "googletest/samples"];
    let mut sources = parts.map(|part| files_in(&root.join(part), ".cc")).concat();
    let left_out = ["-all.cc", "gtest_main", "sample9", "sample10"];
    sources.retain(|source| !left_out.iter().any(|part| name_of(source).contains(part)));
    let includes = ["googletest", "googletest/include", "googlemock", "googlemock/include"]
        .map(|part| format!("-I{GOOGLETEST}/{part}"));
    compile_all(&sources, directory, || {
        compiler().words("-std=c++17 -gline-tables-only -fpseudo-probe-for-profiling").args(&includes)
    })
}

/// With the C++ library's headers from zig, which configures them by flags.
pub fn googletest_for_macos(directory: &Path) -> Result<()> {
    let builtin = PathBuf::from(run("clang-22").arg("-print-resource-dir").text()?.trim()).join("include");
    let [library, abi] = ["libcxx", "libcxxabi"].map(|part| tools::installed(&format!("zig/lib/zig/{part}/include")));
    let includes = [library, abi, builtin, tools::macos_headers()];
    googletest(directory, || {
        run(tools::clang23())
            .words("-target arm64-apple-macos13 -nostdinc")
            .args(includes.iter().flat_map(|include| [Path::new("-isystem"), include]))
            .args(defines(
                "_LIBCPP_HAS_",
                "THREADS=1 MONOTONIC_CLOCK=1 TERMINAL=1 UNICODE=1 WIDE_CHARACTERS=1 FILESYSTEM=1",
            ))
            .args(defines(
                "_LIBCPP_HAS_",
                "RANDOM_DEVICE=1 LOCALIZATION=1 MUSL_LIBC=0 VENDOR_AVAILABILITY_ANNOTATIONS=0",
            ))
            .args(defines(
                "_LIBCPP_",
                "ABI_VERSION=1 ABI_NAMESPACE=__1 PSTL_BACKEND_SERIAL DISABLE_VISIBILITY_ANNOTATIONS",
            ))
            .arg("-D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE")
    })
}

pub fn googletest_for_linux(directory: &Path) -> Result<()> {
    googletest(directory, || run("clang-22").arg("-ffunction-sections"))
}
