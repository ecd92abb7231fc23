//! The driver's side of a [`Backend`].
//!
//! A backend stays on the caller's thread, since a linker in the same process may need its stack and its thread-local
//! state. The driver runs on a pool of its own and sends it requests, so it can work while the linker does.

use std::cell::Cell;
use std::ffi::OsString;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use crate::job::Setting;
use crate::{Backend, Error, LinkerCommand};

type Request = Box<dyn FnOnce(&mut dyn Backend) + Send>;

pub(crate) struct Host {
    requests: Sender<Request>,
    has_run: Cell<bool>,
}

/// A run of the linker that has been asked for.
pub(crate) struct Running {
    finished: Receiver<Result<(), Error>>,
    result: Option<Result<(), Error>>,
}

impl Running {
    /// Waits no longer than `time`.
    pub fn ends_within(&mut self, time: Duration) -> bool {
        if self.result.is_none() {
            self.result = match self.finished.recv_timeout(time) {
                Ok(result) => Some(result),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => Some(Err(Error::Cancelled)),
            };
        }
        self.result.is_some()
    }

    fn wait(self) -> Result<(), Error> {
        match self.result {
            Some(result) => result,
            None => self.finished.recv().map_err(|_| Error::Cancelled)?,
        }
    }
}

/// Runs `driver` on other threads, and answers its requests on this one.
pub(crate) fn serve<T: Send>(
    backend: &mut dyn Backend,
    setting: Setting,
    driver: impl FnOnce(&Host) -> Result<T, Error> + Send,
) -> Result<T, Error> {
    let mut result = Err(Error::Cancelled);
    // With zero, rayon asks the environment.
    let threads = if setting.owns_process { 0 } else { std::thread::available_parallelism().map_or(1, usize::from) };
    std::thread::scope(|threads_scope| {
        let mut handles = Vec::new();
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).spawn_handler(|thread| {
            handles.push(std::thread::Builder::new().spawn_scoped(threads_scope, || thread.run())?);
            Ok(())
        });
        let pool = builder.build().map_err(|error| Error::Threads(error.to_string()))?;
        pool.in_place_scope(|scope| {
            let (requests, received) = channel::<Request>();
            scope.spawn(|_| result = driver(&Host { requests, has_run: Cell::new(false) }));
            for request in received {
                request(backend);
            }
        });
        drop(pool);
        // The scope alone would not wait for their last instructions, and a host may unload this library next.
        for handle in handles {
            _ = handle.join();
        }
        Ok::<(), Error>(())
    })?;
    result
}

impl Host {
    fn send<T: Send + 'static>(&self, request: impl FnOnce(&mut dyn Backend) -> T + Send + 'static) -> Receiver<T> {
        let (answer, answered) = channel();
        // If the backend has panicked, no answer comes, and the link ends as cancelled.
        _ = self.requests.send(Box::new(move |backend| _ = answer.send(request(backend))));
        answered
    }

    fn ask<T: Send + 'static>(&self, request: impl FnOnce(&mut dyn Backend) -> T + Send + 'static) -> Result<T, Error> {
        self.send(request).recv().map_err(|_| Error::Cancelled)
    }

    /// Fails if the link is to stop. It comes before the first temporary file, so that signals are caught from then on.
    pub fn check_cancelled(&self) -> Result<(), Error> {
        self.ask(|backend| backend.check_cancelled())?
    }

    pub fn can_run(&self) -> Result<bool, Error> {
        Ok(!self.has_run.get() || self.ask(|backend| backend.can_run_again())?)
    }

    pub fn variable(&self, name: &'static str) -> Result<Option<OsString>, Error> {
        self.ask(move |backend| backend.variable(name))
    }

    /// Runs the linker, and `work` at the same time.
    pub fn run_while<T>(&self, command: LinkerCommand, work: impl FnOnce(&mut Running) -> T) -> Result<T, Error> {
        if !self.can_run()? {
            return Err(Error::CannotRunAgain);
        }
        self.has_run.set(true);
        let finished = self.send(move |backend| {
            let _span = tracing::debug_span!("linker").entered();
            tracing::trace!(arguments = ?command.arguments);
            backend.check_cancelled()?;
            let result = backend.run(&command);
            backend.check_cancelled().and(result)
        });
        let mut running = Running { finished, result: None };
        let done = work(&mut running);
        running.wait()?;
        Ok(done)
    }

    pub fn run(&self, command: LinkerCommand) -> Result<(), Error> {
        self.run_while(command, |_| ())
    }

    /// Runs a link again quietly with `work` beside it, and once more aloud only to show why it fails.
    pub fn repeat_while<T>(
        &self,
        command: impl Fn() -> LinkerCommand,
        work: impl FnOnce(&mut Running) -> T,
    ) -> Result<T, Error> {
        let result = self.run_while(LinkerCommand { is_quiet: true, ..command() }, work);
        if matches!(result, Err(Error::LinkerFailed(_))) && self.can_run()? {
            self.run(command())?;
        }
        result
    }

    pub fn repeat(&self, command: impl Fn() -> LinkerCommand) -> Result<(), Error> {
        self.repeat_while(command, |_| ())
    }
}
