//! Following a shard as a stream.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};

use super::batch::Records;
use super::{Batch, Reader, Record};
use crate::Result;

/// A stream of a shard's records that waits for new ones. It ends after the last record of a
/// drained log, or after an error.
pub struct Tail {
    batches: BoxStream<'static, Result<Batch>>,
    current: Option<Records>,
}

impl Tail {
    pub(crate) fn new(reader: Reader) -> Self {
        let batches = stream::try_unfold(reader, |mut reader| async {
            while reader.wait().await? {
                if let Some(batch) = reader.next_batch().await? {
                    return Ok(Some((batch, reader)));
                }
            }
            Ok(None)
        });
        Self { batches: batches.fuse().boxed(), current: None }
    }
}

impl Stream for Tail {
    type Item = Result<Record>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(record) = self.current.as_mut().and_then(Records::pop) {
                return Poll::Ready(Some(Ok(record)));
            }
            self.current = None;
            match ready!(self.batches.poll_next_unpin(cx)?) {
                Some(batch) => self.current = Some(batch.into_records()),
                None => return Poll::Ready(None),
            }
        }
    }
}

impl fmt::Debug for Tail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tail").finish_non_exhaustive()
    }
}
