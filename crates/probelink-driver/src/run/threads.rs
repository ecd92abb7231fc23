//! The threads of one link. They have ended when it returns, since a host may unload this library next.

use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use probelink_files::os::open_file_limit;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::Error;

pub(crate) struct Threads {
    pool: ThreadPool,
    /// After the pool, so that the threads have been told to end when this is dropped.
    _workers: Workers,
}

struct Workers(Vec<JoinHandle<()>>);

impl Drop for Workers {
    fn drop(&mut self) {
        for worker in self.0.drain(..) {
            // A panic has already reached the caller of the work.
            _ = worker.join();
        }
    }
}

/// Tells a background task that the work beside it is over.
pub(crate) struct Foreground(Receiver<()>);

impl Foreground {
    pub fn ends_within(&self, time: Duration) -> bool {
        self.0.recv_timeout(time) != Err(RecvTimeoutError::Timeout)
    }
}

impl Threads {
    /// One for each core. If `heeds_environment`, `RAYON_NUM_THREADS` can say otherwise.
    pub fn start(heeds_environment: bool) -> Result<Self, Error> {
        /// The files that a link has open apart from those of its threads.
        const OTHER_FILES: u64 = 16;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // Each thread has one input open at a time.
        let allowed = open_file_limit().map_or(usize::MAX, |limit| limit.saturating_sub(OTHER_FILES).max(1) as usize);
        let count = match heeds_environment && cores <= allowed {
            // rayon then chooses.
            true => 0,
            false => cores.min(allowed),
        };
        let mut workers = Workers(Vec::new());
        let builder = ThreadPoolBuilder::new().num_threads(count).spawn_handler(|thread| {
            workers.0.push(std::thread::Builder::new().spawn(|| thread.run())?);
            Ok(())
        });
        let pool = builder.build().map_err(|error| Error::Threads(error.to_string()))?;
        Ok(Self { pool, _workers: workers })
    }

    /// Runs `work`, whose parallel parts use these threads and not rayon's global ones.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.pool.install(work)
    }

    /// Runs `work` on this thread, and `task` on the others meanwhile.
    pub fn with_background<T>(&self, task: impl FnOnce(&Foreground) + Send, work: impl FnOnce() -> T) -> T {
        self.pool.in_place_scope(|scope| {
            // Dropping the sender is the signal, so a panic sends it too.
            let (_sender, receiver) = channel();
            scope.spawn(|_| task(&Foreground(receiver)));
            work()
        })
    }
}
