//! Waiting for a child, while Ctrl-C is caught so that destructors can clean up.
//!
//! The console sends Ctrl-C to the child too. If this process is killed, a job object kills the child and all under it.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::process::{Child, ExitStatus};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use win32job::{ExtendedLimitInfo, Job};

use crate::os::interrupted::Interrupted;

/// What C calls Ctrl-C.
const SIGINT: i32 = 2;

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Catches Ctrl-C from its creation on.
#[derive(Debug)]
pub struct Supervisor(());

/// A job that kills its processes when it is closed.
fn job_of(child: &Child) -> Result<Job, win32job::JobError> {
    let job = Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
    job.assign_process(child.as_raw_handle() as isize)?;
    Ok(job)
}

impl Supervisor {
    /// Starts catching.
    pub fn new() -> io::Result<Self> {
        static CATCH: Once = Once::new();
        // It fails if a program that embeds us has a handler, which then decides.
        CATCH.call_once(|| _ = ctrlc::set_handler(|| IS_INTERRUPTED.store(true, Ordering::SeqCst)));
        Ok(Self(()))
    }

    /// Fails if Ctrl-C has come.
    pub fn check(&mut self) -> Result<(), Interrupted> {
        if IS_INTERRUPTED.swap(false, Ordering::SeqCst) { Err(Interrupted { signal: SIGINT }) } else { Ok(()) }
    }

    /// Waits for `child` to end.
    pub fn wait(&mut self, child: &mut Child) -> io::Result<Result<ExitStatus, Interrupted>> {
        // A child that has ended already can join no job, and needs none.
        let job = job_of(child);
        let status = child.wait()?;
        let result = self.check().map(|()| status);
        if let (Ok(job), Ok(_)) = (job, result) {
            // What the child leaves behind, such as sccache's server, is meant to stay.
            job.set_extended_limit_info(&ExtendedLimitInfo::new()).map_err(io::Error::other)?;
        }
        Ok(result)
    }
}
