//! From samples to the text profile that `clang -fprofile-sample-use` and llvm-profdata read.
//!
//! The crate `probelink-recordings` adds the files of perf, samply and xctrace to [`Samples`].
//!
//! ```no_run
//! use probelink_query::profile::{self, Options, Samples};
//! use probelink_query::{Image, OpenOptions};
//!
//! let image = Image::open("shop".as_ref(), &OpenOptions::default())?;
//! let mut samples = Samples::default();
//! samples.add(b"0x100000480 12\n0x10000049c 7\n")?;
//! let profile = profile::generate(&image, &samples, Options::default())?;
//! std::fs::write("shop.prof", profile.text)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// To follow a conversion, start at `generate`.
mod generate;

// Samples as they come.
mod recording;
mod samples;
mod text;
mod trace;

// Holding them against the image.
mod code;
mod fit;
mod identity;
mod instructions;
mod placing;

// Counting them.
mod by_lines;
mod by_probes;
mod counts;
mod coverage;
mod discriminator;
mod draft;
mod names;
mod tree;

pub use coverage::HotFunction;
pub use generate::{Options, Profile, generate};
pub use recording::{Binary, Profiler, Recording};
pub use samples::Samples;
pub use text::SampleError;
