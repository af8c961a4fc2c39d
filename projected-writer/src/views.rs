//! The set of views on one writer, with their types erased.

use std::fmt;
use std::sync::Arc;

use fenced_writer::store::StoreError;
use fenced_writer::{Entry, Fence, Key};
use futures::future::BoxFuture;

use crate::decide::Kind;
use crate::{RecordView, RowView};

const MAX_NAME_BYTES: usize = 256;

/// The views that a [`ProjectedWriter`](crate::ProjectedWriter) keeps up to date.
#[must_use]
pub struct Views<I, O>(pub(crate) Vec<Member<I, O>>);

pub(crate) struct Member<I, O> {
    pub(crate) name: Arc<str>,
    pub(crate) kind: Kind,
    pub(crate) skips_unretained: bool,
    keeps_rows: bool,
    pub(crate) view: Box<dyn AnyView<I, O>>,
}

impl<I, O> Member<I, O> {
    /// Whether retention removes its rows with their entries.
    pub(crate) fn follows_retention(&self) -> bool {
        self.kind == Kind::Rows && !self.keeps_rows
    }
}

impl<I: Sync, O: Sync> Views<I, O> {
    /// No views yet.
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// Adds a whole-record view.
    ///
    /// # Panics
    ///
    /// If its name is empty, longer than 256 bytes, or taken.
    pub fn record(self, view: impl RecordView<I, O>) -> Self {
        self.with(view.name().into(), Kind::Record, Box::new(Record(view)))
    }

    /// Adds a row view.
    ///
    /// # Panics
    ///
    /// If its name is empty, longer than 256 bytes, or taken.
    pub fn rows(self, view: impl RowView<I, O>) -> Self {
        self.with(view.name().into(), Kind::Rows, Box::new(Rows(view)))
    }

    /// Lets the named view start a key afresh at its first retained position, if it needs entries
    /// that retention removed. Otherwise that is a [`NotRetained`](crate::Fault::NotRetained) fault,
    /// since a sum that starts part of the way through is wrong. A row view then loses the key's
    /// earlier rows, even if it [keeps rows](Self::keep_rows).
    ///
    /// # Panics
    ///
    /// If no view of that name was added.
    pub fn skip_unretained(mut self, name: &str) -> Self {
        self.member(name).skips_unretained = true;
        self
    }

    /// Lets the named row view's rows outlive their entries, as an archive's should. Otherwise
    /// [retention](crate::Builder::retention) removes both. Every process that has the view and
    /// retention must say so.
    ///
    /// # Panics
    ///
    /// If no view of that name was added.
    pub fn keep_rows(mut self, name: &str) -> Self {
        self.member(name).keeps_rows = true;
        self
    }

    fn member(&mut self, name: &str) -> &mut Member<I, O> {
        let member = self.0.iter_mut().find(|member| *member.name == *name);
        member.unwrap_or_else(|| panic!("no view is named {name:?}"))
    }

    fn with(mut self, name: Arc<str>, kind: Kind, view: Box<dyn AnyView<I, O>>) -> Self {
        let fits = (1..=MAX_NAME_BYTES).contains(&name.len());
        assert!(fits, "a view's name must be 1 to {MAX_NAME_BYTES} bytes, not {}", name.len());
        assert!(self.0.iter().all(|member| member.name != name), "two views are named {name:?}");
        self.0.push(Member { name, kind, skips_unretained: false, keeps_rows: false, view });
        self
    }
}

impl<I: Sync, O: Sync> Default for Views<I, O> {
    fn default() -> Self {
        Self::new()
    }
}

impl<I, O> fmt::Debug for Views<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|member| &member.name)).finish()
    }
}

type Call<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// One for each row of a write.
pub(crate) type Verdicts = Vec<Result<(), StoreError>>;

/// Which part of a view a call concerns.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(crate) key: &'a Key,
    pub(crate) epoch: u64,
}

/// Either kind of view. No user code runs until a future is polled, where its panics are caught.
pub(crate) trait AnyView<I, O>: Send + Sync {
    fn clear_if(&self, stamp: u64) -> Call<'_, ()>;

    fn stamp(&self, fresh: u64) -> Call<'_, u64>;

    fn fence<'a>(&'a self, at: Place<'a>) -> Call<'a, Fence>;

    /// Returns each row's verdict. A whole-record view has none beyond the call's.
    fn write<'a>(
        &'a self,
        at: Place<'a>,
        expected: Fence,
        entries: &'a [&'a Entry<I, O>],
    ) -> Call<'a, Verdicts>;

    fn reset<'a>(&'a self, at: Place<'a>, expected: Fence, to: Fence) -> Call<'a, ()>;

    fn advance<'a>(&'a self, at: Place<'a>, to: Fence) -> Call<'a, ()>;
}

struct Record<V>(V);

impl<I: Sync, O: Sync, V: RecordView<I, O>> AnyView<I, O> for Record<V> {
    fn clear_if(&self, stamp: u64) -> Call<'_, ()> {
        Box::pin(async move { self.0.clear_if(stamp).await })
    }

    fn stamp(&self, fresh: u64) -> Call<'_, u64> {
        Box::pin(async move { self.0.stamp(fresh).await })
    }

    fn fence<'a>(&'a self, at: Place<'a>) -> Call<'a, Fence> {
        Box::pin(async move { self.0.fence(at.key).await })
    }

    fn write<'a>(
        &'a self,
        at: Place<'a>,
        expected: Fence,
        entries: &'a [&'a Entry<I, O>],
    ) -> Call<'a, Verdicts> {
        Box::pin(async move { self.0.apply(at.key, expected, entries).await.map(|()| Vec::new()) })
    }

    fn reset<'a>(&'a self, at: Place<'a>, expected: Fence, to: Fence) -> Call<'a, ()> {
        Box::pin(async move { self.0.reset(at.key, expected, to).await })
    }

    /// Its fence moved with its data.
    fn advance<'a>(&'a self, _: Place<'a>, _: Fence) -> Call<'a, ()> {
        Box::pin(async { Ok(()) })
    }
}

struct Rows<V>(V);

impl<I: Sync, O: Sync, V: RowView<I, O>> AnyView<I, O> for Rows<V> {
    fn clear_if(&self, stamp: u64) -> Call<'_, ()> {
        Box::pin(async move { self.0.clear_if(stamp).await })
    }

    fn stamp(&self, fresh: u64) -> Call<'_, u64> {
        Box::pin(async move { self.0.stamp(fresh).await })
    }

    fn fence<'a>(&'a self, at: Place<'a>) -> Call<'a, Fence> {
        Box::pin(async move { self.0.fence(at.key, at.epoch).await })
    }

    fn write<'a>(
        &'a self,
        at: Place<'a>,
        _: Fence,
        entries: &'a [&'a Entry<I, O>],
    ) -> Call<'a, Verdicts> {
        Box::pin(async move {
            let verdicts = self.0.insert(at.key, entries).await;
            if verdicts.len() != entries.len() {
                let counts = format!("{} verdicts for {} rows", verdicts.len(), entries.len());
                return Err(StoreError::permanent(counts));
            }
            Ok(verdicts)
        })
    }

    fn reset<'a>(&'a self, at: Place<'a>, _: Fence, to: Fence) -> Call<'a, ()> {
        Box::pin(async move { self.0.reset(at.key, at.epoch, to).await })
    }

    fn advance<'a>(&'a self, at: Place<'a>, to: Fence) -> Call<'a, ()> {
        Box::pin(async move { self.0.advance(at.key, at.epoch, to).await })
    }
}
