//! Reads what profilers write, as samples for [`probelink_query::profile`]. A file is known by its content.
//!
//! ```no_run
//! use probelink_query::profile::{self, Options, Samples};
//! use probelink_query::{Image, OpenOptions};
//!
//! let mut samples = Samples::default();
//! probelink_recordings::read_file("perf.data", std::fs::File::open("perf.data")?, &mut samples)?;
//! let image = Image::open("shop".as_ref(), &OpenOptions::default())?;
//! std::fs::write("shop.prof", profile::generate(&image, &samples, Options::default())?.text)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod kind;
mod perf;
mod samply;
mod xctrace;

pub use error::Error;
pub use kind::{read_file, read_stream};
