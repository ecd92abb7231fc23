//! Questions about linked images: where the probes are, what is at an address, and what a probe's arguments are.
//!
//! An [`Image`] is opened once, and then answers any number of queries from any number of threads.
//!
//! ```no_run
//! use probelink_query::{Image, OpenOptions};
//!
//! let image = Image::open("shop".as_ref(), &OpenOptions::default())?;
//! for site in image.dtrace_sites()? {
//!     let frames = image.frames(site.origin)?;
//!     println!("{}:{} is at {:?}", site.provider, site.probe, frames[0].location);
//! }
//! # Ok::<(), probelink_query::Error>(())
//! ```

mod address;
pub mod btf;
mod check;
mod debug;
mod debug_file;
mod demangle;
mod dtrace;
mod error;
mod image;
mod image_file;
mod load;
mod model;
mod notes;
mod object_layout;
mod options;
pub mod profile;
mod pseudo;
mod store;
mod symbols;

pub use address::{AddressError, AddressSpec};
pub use check::{CheckOptions, Finding, FindingKind, Report, Verdict, verify};
#[doc(hidden)]
pub use debug_file::{file_of_bundle, is_debug_file};
pub use demangle::demangle;
pub use dtrace::DtraceSite;
pub use error::Error;
pub use image::Image;
pub use model::{Compilation, Declaration, FileId, Frame, Local, Location, Row, SourceFile, Symbol, Unit};
pub use options::OpenOptions;
pub use probelink::{Address, SiteKind};
pub use pseudo::{PseudoProbe, PseudoProbes};
