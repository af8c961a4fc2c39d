//! What a caller hears once its input is durable.

use std::ops::Deref;

use crate::ViewError;

/// A durable change, and whether the views show it yet. It dereferences to the receipt.
#[derive(Clone, Debug)]
pub enum Answer<T> {
    /// Every view of this writer has confirmed that it durably holds the change.
    Projected(T),
    /// A view has not confirmed it, for this reason. The sweeper will finish the projection, and
    /// so will a resend with the same id.
    Committed(T, ViewError),
}

impl<T> Answer<T> {
    pub(crate) fn new(receipt: T, lag: Option<ViewError>) -> Self {
        match lag {
            None => Self::Projected(receipt),
            Some(cause) => Self::Committed(receipt, cause),
        }
    }

    /// Whether a read of the views will show the change.
    pub fn is_projected(&self) -> bool {
        matches!(self, Self::Projected(_))
    }

    /// The receipt, whatever became of the projection.
    pub fn into_inner(self) -> T {
        let (Self::Projected(receipt) | Self::Committed(receipt, _)) = self;
        receipt
    }
}

impl<T> Deref for Answer<T> {
    type Target = T;

    fn deref(&self) -> &T {
        let (Self::Projected(receipt) | Self::Committed(receipt, _)) = self;
        receipt
    }
}
