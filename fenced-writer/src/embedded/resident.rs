//! A thread for one recurring job.
//!
//! Allocators keep memory for each thread. Sorting a generation or merging a tree needs tens of
//! megabytes, and on the runtime's pool every thread would in time have done so, and kept them.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;

type Job = Box<dyn FnOnce() + Send>;

/// The thread starts with the first job, and ends with the last handle.
#[derive(Clone)]
pub(super) struct Resident {
    name: &'static str,
    jobs: Arc<OnceLock<mpsc::Sender<Job>>>,
}

impl Resident {
    pub(super) fn new(name: &'static str) -> Self {
        Self { name, jobs: Arc::default() }
    }

    /// Blocks until `job` is done, and passes on its panic.
    pub(super) fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> T {
        let (sender, answer) = mpsc::channel();
        let job = Box::new(move || drop(sender.send(catch_unwind(AssertUnwindSafe(job)))));
        if let Err(mpsc::SendError(job)) = self.jobs.get_or_init(|| self.start()).send(job) {
            // No thread was to be had, which costs only memory.
            job();
        }
        answer.recv().expect("every job is run").unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn start(&self) -> mpsc::Sender<Job> {
        let (sender, jobs) = mpsc::channel::<Job>();
        let work = move || jobs.into_iter().for_each(|job| job());
        drop(thread::Builder::new().name(self.name.into()).spawn(work));
        sender
    }
}
