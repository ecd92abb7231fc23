//! Work on many objects, without taking a core from a running linker.

use rayon::prelude::*;

/// Which cores may be used.
#[derive(Clone, Copy)]
pub(crate) enum Cores<'c> {
    All,
    /// If there are only two, one is the linker's until it is idle.
    BesideLinker {
        is_idle: &'c dyn Fn() -> bool,
    },
}

impl Cores<'_> {
    pub fn map<T: Sync, R: Send>(self, items: &[T], work: impl Fn(&T) -> R + Sync + Send) -> Vec<R> {
        /// Asking whether the linker is idle takes a system call.
        const QUESTIONS: usize = 32;
        let mut results = Vec::with_capacity(items.len());
        if let Self::BesideLinker { is_idle } = self
            && rayon::current_num_threads() <= 2
        {
            for batch in items.chunks(1 + items.len() / QUESTIONS).take_while(|_| !is_idle()) {
                results.extend(batch.iter().map(&work));
            }
        }
        results.par_extend(items[results.len()..].par_iter().map(work));
        results
    }
}
