//! From samples to the text profile that `clang -fprofile-sample-use` and llvm-profdata read.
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

mod blocks;
mod counts;
mod generate;
mod names;
mod samples;
mod tree;

pub use generate::{Options, Profile, generate};
pub use samples::{SampleError, Samples};
