//! How a view's fence relates to a log.

use fenced_writer::{Extent, Fence};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// The view holds a prefix of the log, and the rest is retained.
    Prefix,
    /// The key was deleted after the view's fence.
    Deleted,
    /// Retention removed entries after the view's fence.
    Unretained,
    /// The view holds entries that the log does not.
    Diverged,
}

/// Judges `held` against a log that was read after it. `witness` is the fence of the log's entry
/// at the last position of `held`, if that is retained.
pub(super) fn standing(held: Fence, log: Extent, witness: Option<Fence>) -> Standing {
    if held.length < log.floor.length {
        let deleted = log.origin == log.floor.length;
        return if deleted { Standing::Deleted } else { Standing::Unretained };
    }
    let named = held == log.floor || witness == Some(held);
    if named && held.length <= log.fence.length { Standing::Prefix } else { Standing::Diverged }
}
