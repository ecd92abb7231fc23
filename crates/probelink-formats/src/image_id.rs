//! What tells one build of an image from another.

use object::Object;

use crate::error::Result;

/// The file beside the two streams of `--profile-dir` that holds the [`image_id`] of their image, in hex.
pub const IMAGE_ID_FILE: &str = "image_id";

/// Its build id, its UUID, or the GUID of its PDB, if it has one.
pub fn image_id(file: &object::File) -> Result<Option<Vec<u8>>> {
    let of_pdb = file.pdb_info()?.map(|pdb| pdb.guid());
    Ok(file.mach_uuid()?.or(of_pdb).map(Vec::from).or(file.build_id()?.map(Vec::from)))
}
