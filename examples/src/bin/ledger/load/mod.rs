//! `ledger load`: concurrent credits and debits over HTTP.

mod client;
mod plan;
mod tally;

use std::time::Duration;

use anyhow::{bail, ensure};
pub(crate) use client::{Booked, Target};
use client::{Client, Reply};
use futures::future::try_join_all;
pub(crate) use plan::{Plan, Posting};
pub(crate) use tally::Tally;
use tokio::time::{Instant, sleep, timeout};

use crate::progress::Progress;

/// How long one posting is tried before the load gives up.
const PATIENCE: Duration = Duration::from_secs(30);

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// Runs `plan` against `target`. `on_booked` hears each posting's first answer.
pub(crate) async fn run(
    target: &Target,
    plan: &Plan,
    on_booked: impl Fn(Posting, Booked) + Clone + Send + 'static,
) -> anyhow::Result<Tally> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let mut clients = Vec::new();
    for _ in 0..plan.concurrency.get() {
        clients.push(Client::connect(target).await?);
    }
    let progress = Progress::timed("writing", plan.duration);
    let start = Instant::now();
    let senders = clients.into_iter().map(|client| {
        let sender = Sender { client, tally: Tally::default() };
        let task = tokio::spawn(sender.run(plan.clone(), start, on_booked.clone()));
        async { task.await? }
    });
    let tallies = try_join_all(senders).await?;
    drop(progress);
    Ok(Tally::sum(tallies, start.elapsed()))
}

struct Sender {
    client: Client,
    tally: Tally,
}

impl Sender {
    async fn run(
        mut self,
        plan: Plan,
        start: Instant,
        on_booked: impl Fn(Posting, Booked),
    ) -> anyhow::Result<Tally> {
        let mut rng = fastrand::Rng::new();
        let mut now = start;
        while now - start < plan.duration {
            let posting = plan.draw(&mut rng);
            let (booked, _) = self.book(&posting).await?;
            self.tally.count_write(booked, now.elapsed());
            on_booked(posting, booked);
            if rng.f64() < plan.resends {
                let (again, replayed) = self.book(&posting).await?;
                ensure!(
                    again == booked && replayed,
                    "{posting:?} got {booked:?}, and then {again:?} (as a replay: {replayed})"
                );
                self.tally.resends += 1;
            }
            now = Instant::now();
        }
        Ok(self.tally)
    }

    /// Does what every client must: sends the same id until the answer is final.
    async fn book(&mut self, posting: &Posting) -> anyhow::Result<(Booked, bool)> {
        let mut last_failure = None;
        let tries = async {
            loop {
                match self.client.post(posting).await? {
                    Reply::Booked { booked, replayed } => return Ok((booked, replayed)),
                    Reply::Again(cause) => last_failure = Some(cause),
                }
                self.tally.failures += 1;
                sleep(PAUSE_AFTER_FAILURE).await;
            }
        };
        match (timeout(PATIENCE, tries).await, last_failure) {
            (Ok(result), _) => result,
            (Err(_), Some(cause)) => bail!("a write failed for {PATIENCE:?}, lastly with {cause}"),
            (Err(_), None) => bail!("a write had no answer within {PATIENCE:?}"),
        }
    }
}
