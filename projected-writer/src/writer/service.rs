//! The writer as a tower service. It never fails a whole batch: each write has its own answer.

use std::convert::Infallible;
use std::task::{Context, Poll};

use fenced_writer::store::Catalog;
use fenced_writer::{Batch, Error, Key, Receipt, Value, Write};
use futures::future::{BoxFuture, join_all};
use tower::Service;

use super::ProjectedWriter;
use crate::Answer;

impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync>
    ProjectedWriter<St, S, I, O>
{
    pub(super) async fn answer(
        self,
        batch: Batch<Key, Write<I>>,
    ) -> Result<Vec<Result<Answer<Receipt<I, O>>, Error>>, Infallible> {
        Ok(self.write(batch.key, batch.inputs).await)
    }
}

/// One key's batch, from a `PerKeyLayer`.
impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync>
    Service<Batch<Key, Write<I>>> for ProjectedWriter<St, S, I, O>
{
    type Response = Vec<Result<Answer<Receipt<I, O>>, Error>>;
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
impl<St: Catalog, S: Value + Default, I: Value + Sync, O: Value + Sync>
    Service<Vec<Batch<Key, Write<I>>>> for ProjectedWriter<St, S, I, O>
{
    type Response = Vec<Vec<Result<Answer<Receipt<I, O>>, Error>>>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, batches: Vec<Batch<Key, Write<I>>>) -> Self::Future {
        let writer = self.clone();
        Box::pin(async move {
            Ok(join_all(batches.into_iter().map(|batch| writer.write(batch.key, batch.inputs)))
                .await)
        })
    }
}
