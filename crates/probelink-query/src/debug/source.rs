//! What every format of debug information answers.

use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use probelink::Address;

use crate::error::Fallible;
use crate::model::{Compilation, Frame, Local, Location, Row, Unit};
use crate::symbols::Symbols;

/// A path, and any embedded text.
pub(crate) type File = (Arc<str>, Option<Arc<str>>);

/// What a format of debug information can answer. The defaults know nothing.
///
/// Its bounds are those that users of [`Image`](crate::Image) rely on.
pub(crate) trait Source<'a>: Send + Sync + UnwindSafe + RefUnwindSafe {
    /// The chain of inlining, innermost first. `detailed` asks for declarations too.
    fn frames(&self, _address: Address, _detailed: bool) -> Fallible<Vec<Frame>> {
        Ok(Vec::new())
    }

    /// The same, with the lines from which a profile counts as its declarations. Those may be estimates.
    fn frames_for_profile(&self, address: Address) -> Fallible<Vec<Frame>> {
        self.frames(address, true)
    }

    /// Whether the symbol table has a better name for the outermost frame.
    fn defers_to_symbols(&self) -> bool {
        true
    }

    /// Whether it has the linkage name of each inlined function, and the line that declares each function.
    fn has_linkage_names(&self) -> bool {
        true
    }

    /// The file that it is in, if that is an ELF image's separate one.
    fn separate_file(&self) -> Option<&object::File<'a>> {
        None
    }

    /// Whether its plain line table gives inlined code the line of the outermost call, and not its own.
    fn hides_inlining(&self) -> bool {
        false
    }

    /// An identity for each frame at `address`, outermost first.
    fn scopes(&self, _address: Address) -> Fallible<Vec<usize>> {
        Ok(Vec::new())
    }

    /// The rows that overlap `range`, which is not empty, by address.
    fn rows(&self, _range: Range<Address>) -> Fallible<Vec<Row>> {
        Ok(Vec::new())
    }

    /// Where the variable that starts at `address` is declared.
    fn variable(&self, _address: Address) -> Fallible<Option<Location>> {
        Ok(None)
    }

    fn locals(&self, _address: Address) -> Fallible<Vec<Local>> {
        Ok(Vec::new())
    }

    /// In any order, and perhaps repeated.
    fn files(&self) -> Fallible<Vec<File>> {
        Ok(Vec::new())
    }

    fn units(&self) -> Fallible<Vec<Unit>> {
        Ok(Vec::new())
    }

    fn compilation(&self) -> Option<&Compilation> {
        None
    }

    /// Its own symbols, for an image that has fewer.
    fn symbols(&self) -> Option<Symbols<'a>> {
        None
    }

    /// The parts that queries so far have needed and could not use.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

/// The debug information of an image that has none.
pub(crate) struct Nothing;

impl Source<'_> for Nothing {}
