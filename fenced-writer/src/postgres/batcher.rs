//! Gathers concurrent operations into shared statements, and keeps one key's trouble from the rest.

use std::convert::Infallible;
use std::sync::Arc;

use ferry::{Ferry, FerryLayer};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tower::service_fn;

use super::database::{Database, Purpose};
use super::failure::Failure;
use super::lookout::{Lookout, are_free};
use super::operation::{Operation, STATEMENT_WEIGHT, keys};
use crate::store::StoreError;

const MAX_OPERATIONS: usize = 1024;

pub(super) struct Batcher<O: Operation> {
    ferry: Ferry<O, Step<O>, Infallible>,
    lookout: Lookout,
    database: Arc<Database>,
}

/// What a shared statement leaves for an operation's caller to do. Whatever may take long is left
/// to the caller, so that it holds up neither the neighbours' answers nor the next statement.
enum Step<O: Operation> {
    Done(Result<O::Output, StoreError>),
    /// The statement already had an operation on this key.
    Resubmit(O),
    /// The statement was rolled back, and is being sent again in halves.
    AwaitHalf(oneshot::Receiver<Self>),
    /// This key is at fault, or needs more time than a shared statement has.
    WaitAlone(O),
}

impl<O: Operation> Batcher<O> {
    pub(super) fn new(database: &Arc<Database>) -> Self {
        let layer = FerryLayer::builder()
            .name(O::NAME)
            .max_batch_size(MAX_OPERATIONS)
            .max_batch_weight(STATEMENT_WEIGHT, O::weight)
            .max_in_flight(O::IN_FLIGHT)
            .wait_when_full(true)
            .build()
            .expect("these settings are valid");
        let shared = Arc::clone(database);
        let send = move |operations| send_batch(Arc::clone(&shared), operations).map(Ok);
        let ferry = layer.layer(service_fn(send));
        Self { ferry, lookout: Lookout::new(database), database: Arc::clone(database) }
    }

    pub(super) async fn submit(&self, operation: O) -> Result<O::Output, StoreError> {
        let mut step = Step::Resubmit(operation);
        let mut held_since = None;
        loop {
            step = match step {
                Step::Done(result) => return result,
                Step::Resubmit(operation) => {
                    self.ferry.submit(operation).await.map_err(StoreError::unknown)?
                }
                Step::AwaitHalf(half) => half.await.map_err(StoreError::unknown)?,
                Step::WaitAlone(operation) => {
                    let since = *held_since.get_or_insert_with(Instant::now);
                    Box::pin(self.wait(operation, since)).await?
                }
            };
        }
    }

    /// Waits in the server's queue for the lock, which is fair, but takes a connection. While none
    /// is to spare it watches the key instead: in a queue for connections, a key that was held for
    /// a moment would stand behind all that stay held.
    async fn wait(&self, operation: O, since: Instant) -> Result<Step<O>, StoreError> {
        while O::LOCKS_RECORD && !self.database.has_room_to_wait() {
            // The last quarter is for a wait in the server.
            if since.elapsed() > self.database.timeout / 4 * 3 {
                return Err(StoreError::later("another transaction holds the key"));
            }
            if self.lookout.sees_free(operation.subject().0).await? {
                return Ok(Step::Resubmit(operation));
            }
        }
        let mut outputs = O::run(&[operation], &self.database, Purpose::Alone).await?;
        Ok(Step::Done(Ok(outputs.swap_remove(0))))
    }
}

/// Sends the first operation on each key, in key order.
async fn send_batch<O: Operation>(database: Arc<Database>, operations: Vec<O>) -> Vec<Step<O>> {
    let mut sorted: Vec<_> = operations.into_iter().enumerate().collect();
    sorted.sort_by(|(_, a), (_, b)| a.subject().cmp(&b.subject()));

    let mut steps: Vec<_> = sorted.iter().map(|_| None).collect();
    let (mut places, mut distinct) = (Vec::new(), Vec::<O>::new());
    for (place, operation) in sorted {
        if O::LOCKS && distinct.last().is_some_and(|last| last.subject() == operation.subject()) {
            steps[place] = Some(Step::Resubmit(operation));
        } else {
            places.push(place);
            distinct.push(operation);
        }
    }
    for (place, step) in places.into_iter().zip(send_statement(database, distinct).await) {
        steps[place] = Some(step);
    }
    steps.into_iter().flatten().collect()
}

fn send_statement<O: Operation>(
    database: Arc<Database>,
    operations: Vec<O>,
) -> BoxFuture<'static, Vec<Step<O>>> {
    Box::pin(async move {
        match O::run(&operations, &database, Purpose::Shared).await {
            Ok(outputs) => outputs.into_iter().map(Ok).map(Step::Done).collect(),
            Err(failure) if operations.len() > 1 && failure.may_concern_one_key() => {
                tracing::debug!(%failure, operations = operations.len(), "halving a statement");
                let innocent = innocent(&database, &operations, &failure).await;
                let (mut first, mut steps) = (Vec::new(), Vec::new());
                for (operation, is_innocent) in operations.into_iter().zip(innocent) {
                    if is_innocent {
                        first.push(operation);
                        steps.push(None);
                    } else {
                        steps.push(Some(Step::WaitAlone(operation)));
                    }
                }
                let second = first.split_off(first.len() / 2);
                let halves = [first, second].into_iter().filter(|half| !half.is_empty());
                let mut resent = halves.flat_map(|half| spawn(&database, half));
                steps.into_iter().filter_map(|step| step.or_else(|| resent.next())).collect()
            }
            Err(failure) if failure.ran_out_of_time() => {
                operations.into_iter().map(Step::WaitAlone).collect()
            }
            Err(failure) => {
                let error = StoreError::from(failure);
                operations.iter().map(|_| Step::Done(Err(error.clone()))).collect()
            }
        }
    })
}

/// For each operation, whether nothing points to it as the cause of a statement's failure. Halving
/// alone would find the held keys too, but at the price of a wait for each.
async fn innocent<O: Operation>(
    database: &Arc<Database>,
    operations: &[O],
    failure: &Failure,
) -> Vec<bool> {
    if O::LOCKS_RECORD
        && failure.ran_out_of_time()
        && let Ok(free) = are_free(database, keys(operations)).await
    {
        return free;
    }
    (0..operations.len()).map(|place| failure.suspect() != Some(place)).collect()
}

fn spawn<O: Operation>(database: &Arc<Database>, half: Vec<O>) -> Vec<Step<O>> {
    let (senders, receivers): (Vec<_>, Vec<_>) = half.iter().map(|_| oneshot::channel()).unzip();
    tokio::spawn(send_statement(Arc::clone(database), half).map(|steps| {
        for (sender, step) in senders.into_iter().zip(steps) {
            // The caller may have left.
            let _ = sender.send(step);
        }
    }));
    receivers.into_iter().map(Step::AwaitHalf).collect()
}
