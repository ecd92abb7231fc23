//! The flags of `probelink symbolize`.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::options::ImageFlags;
use crate::symbolize::print::Format;

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Arguments {
    /// The image, for lines that name none
    #[arg(short = 'e', long, alias = "exe", value_name = "IMAGE")]
    pub(crate) obj: Option<PathBuf>,
    /// Show one frame for each address
    #[arg(long, overrides_with = "inlines")]
    pub(crate) no_inlines: bool,
    #[arg(short, long, alias = "inlining", hide = true)]
    pub(crate) inlines: bool,
    /// Take addresses as distances from the image's base
    #[arg(long)]
    pub(crate) relative_address: bool,
    /// For code that has no line, give the last line before it in its function
    #[arg(long)]
    pub(crate) skip_line_zero: bool,
    /// The image with this build id, in a directory of debug files
    #[arg(long, value_name = "HEX", conflicts_with = "obj")]
    pub(crate) build_id: Option<String>,
    /// Subtract this from each address
    #[arg(long, value_name = "OFFSET", default_value = "0", value_parser = crate::query::length)]
    pub(crate) adjust_vma: probelink::Offset,
    /// Act as llvm-symbolizer does where it differs: say nothing of a system library's missing debug file
    #[arg(long, hide = true)]
    pub(crate) as_llvm: bool,
    /// Also show the DTrace sites and pseudo probes at each address
    #[arg(long)]
    pub(crate) probes: bool,
    #[command(flatten)]
    pub(crate) format: Format,
    #[command(flatten)]
    pub(crate) flags: ImageFlags,
    /// `[CODE|DATA|FRAME] [FILE[:ARCH]] ADDRESS`, where an address is a number, a symbol or (SECTION)(+OFFSET) [default: standard input]
    #[arg(value_name = "ADDRESS")]
    pub(crate) requests: Vec<OsString>,
}
