//! Seeded searches and the variables that steer them.
//!
//! | Variable | Effect |
//! |---|---|
//! | `FERRY_SAMPLES` | How many seeds a search tries, instead of its own default |
//! | `FERRY_FIRST_SEED` | Where a search starts (1), so that a long one can be run in parts |
//! | `FERRY_SEED` | Runs this one seed only |
//! | `FERRY_TEST_TIMEOUT_SECONDS` | How long one seed may run before it counts as hung (120) |

use std::io::Write;
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, io, process, thread};

/// Runs `test` once for each seed. A panic or a hang prints the seed that replays it.
pub fn for_each(default_samples: u64, mut test: impl FnMut(u64)) {
    find(default_samples, |seed| {
        test(seed);
        None::<()>
    });
}

/// Runs `search` on seed after seed until it finds something, as a guard must.
pub fn find<T>(default_samples: u64, mut search: impl FnMut(u64) -> Option<T>) -> Option<(u64, T)> {
    let watchdog = Watchdog::start();
    seeds(default_samples).find_map(|seed| {
        watchdog.now_running(seed);
        match catch_unwind(AssertUnwindSafe(|| search(seed))) {
            Ok(found) => Some((seed, found?)),
            Err(panic) => {
                eprintln!("replay with FERRY_SEED={seed}");
                resume_unwind(panic)
            }
        }
    })
}

/// Whether `FERRY_SEED` narrows the search to one seed, so that totals over all seeds mean nothing.
pub fn is_replay() -> bool {
    variable("FERRY_SEED").is_some()
}

/// How long one seed, or one test on real threads, may run.
pub fn timeout() -> Duration {
    Duration::from_secs(variable("FERRY_TEST_TIMEOUT_SECONDS").unwrap_or(120))
}

fn seeds(default_samples: u64) -> RangeInclusive<u64> {
    match variable("FERRY_SEED") {
        Some(seed) => seed..=seed,
        None => {
            let first = variable("FERRY_FIRST_SEED").unwrap_or(1);
            first..=first + variable("FERRY_SAMPLES").unwrap_or(default_samples) - 1
        }
    }
}

fn variable(name: &str) -> Option<u64> {
    let text = env::var(name).ok()?;
    let number = text.trim().parse();
    Some(number.unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

/// Ends the process when a seed hangs, since a stuck thread cannot be made to panic.
struct Watchdog(mpsc::Sender<u64>);

impl Watchdog {
    fn start() -> Self {
        let (sender, seeds) = mpsc::channel();
        let test = thread::current().name().unwrap_or("a test").to_owned();
        let limit = timeout();
        thread::spawn(move || {
            let mut running = 0;
            loop {
                match seeds.recv_timeout(limit) {
                    Ok(seed) => running = seed,
                    Err(RecvTimeoutError::Disconnected) => return,
                    Err(RecvTimeoutError::Timeout) => break,
                }
            }
            // Not `eprintln!`: the harness would capture that and lose it at the exit.
            let _ = writeln!(io::stderr(), "{test} hung; replay with FERRY_SEED={running}");
            process::exit(101);
        });
        Self(sender)
    }

    fn now_running(&self, seed: u64) {
        self.0.send(seed).expect("the watchdog outlives its handle");
    }
}
