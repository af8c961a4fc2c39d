//! The writer as a tower service. It never fails a whole batch: each write has its own answer.

use std::convert::Infallible;
use std::task::{Context, Poll};

use ferry_perkey::Batch;
use futures::future::{BoxFuture, join_all};

use super::FencedWriter;
use crate::codec::Value;
use crate::store::Store;
use crate::{Error, Key, Receipt, Write};

impl<St: Store, S: Value + Default, I: Value, O: Value> FencedWriter<St, S, I, O> {
    pub(super) async fn answer(
        self,
        batch: Batch<Key, Write<I>>,
    ) -> Result<Vec<Result<Receipt<I, O>, Error>>, Infallible> {
        Ok(self.write(batch.key, batch.inputs).await.answers)
    }
}

/// One key's batch, from a `PerKeyLayer`.
impl<St: Store, S: Value + Default, I: Value, O: Value> tower::Service<Batch<Key, Write<I>>>
    for FencedWriter<St, S, I, O>
{
    type Response = Vec<Result<Receipt<I, O>, Error>>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, batch: Batch<Key, Write<I>>) -> Self::Future {
        Box::pin(self.clone().answer(batch))
    }
}

/// Several keys' batches, from a `FerryLayer` beneath a `PerKeyLayer`. They run concurrently.
impl<St: Store, S: Value + Default, I: Value, O: Value> tower::Service<Vec<Batch<Key, Write<I>>>>
    for FencedWriter<St, S, I, O>
{
    type Response = Vec<Vec<Result<Receipt<I, O>, Error>>>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, batches: Vec<Batch<Key, Write<I>>>) -> Self::Future {
        let writer = self.clone();
        Box::pin(async move {
            let writes = batches.into_iter().map(|batch| writer.write(batch.key, batch.inputs));
            Ok(join_all(writes).await.into_iter().map(|written| written.answers).collect())
        })
    }
}
