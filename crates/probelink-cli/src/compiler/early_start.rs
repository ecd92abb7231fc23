//! Starting clang while another clang tells what it would do.
//!
//! clang takes longer to load its libraries than to link a small program, and `-###` makes that happen twice. So the two
//! load at the same time. The real one gets a pipe as a response file, and waits there until the answer is known.

use std::ffi::OsString;
use std::process::Child;

use anyhow::Result;
use probelink_files::os::{CHILDREN_END_WITH_PARENT, InheritedPipe};

use crate::compiler::find::Compiler;
use crate::compiler::way_in::{SEARCH_PATH, WayIn};
use crate::shims::Shims;

/// A clang that has yet to read its arguments.
pub struct EarlyStart {
    child: Child,
    pipe: InheritedPipe,
}

impl EarlyStart {
    /// None if it would not be safe. Only Linux kills a child with its parent, and an orphan would link without the pass.
    pub fn of(compiler: &Compiler, shims: &Shims, shows_commands: bool) -> Result<Option<Self>> {
        if !CHILDREN_END_WITH_PARENT || !compiler.is_plain_clang() {
            return Ok(None);
        }
        let path = shims.directory().join(".flags");
        let pipe = InheritedPipe::new(&path, b"")?;
        if !path.exists() {
            return Ok(None);
        }
        let mut command = compiler.command();
        command.arg(OsString::from_iter(["@".as_ref(), path.as_os_str()])).args(&compiler.arguments);
        shims.put_first(SEARCH_PATH, &mut command)?;
        Ok(Some(Self { child: Shims::spawn(&mut command, shows_commands)?, pipe }))
    }

    /// Lets clang go on, if it can still take `way`. If not, it is killed.
    pub fn resume(mut self, way: Option<&WayIn>) -> Result<Option<Child>> {
        let needs_no_quotes = |way: &&WayIn| way.leading.iter().all(|flag| flag == "-fuse-ld=lld");
        match way.filter(|way| way.trailing.is_empty()).filter(needs_no_quotes) {
            Some(way) => {
                self.pipe.close_with(way.leading.join(" ".as_ref()).as_encoded_bytes())?;
                Ok(Some(self.child))
            }
            None => {
                self.child.kill()?;
                self.child.wait()?;
                Ok(None)
            }
        }
    }
}
