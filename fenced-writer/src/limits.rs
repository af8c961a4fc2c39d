//! The sizes above which a write is refused. Every store must take anything within them.

use std::time::Duration;

/// The longest key, in bytes. With an id it fits one PostgreSQL index row.
pub const MAX_KEY_BYTES: usize = 1024;

/// The longest input id, in bytes.
pub const MAX_ID_BYTES: usize = 1024;

/// The largest encoded input, and the largest encoded outcome.
pub const MAX_INPUT_BYTES: usize = 4 << 20;

/// The largest encoded state, or value in a view.
pub const MAX_STATE_BYTES: usize = 16 << 20;

/// How deep a value may nest, counting each collection, struct, variant and `Some`. JSON parsers
/// stop at about 128.
pub const MAX_DEPTH: usize = 256;

/// The most entries in one commit. A longer batch is committed in parts.
pub const MAX_COMMIT_ENTRIES: usize = 4096;

/// A commit or a page takes no further entry once its payloads reach this size.
pub const PAGE_BYTES: usize = 16 << 20;

/// The lowest age that retention accepts. A writer relies on it: an entry that it may have made
/// more recently than this cannot have been pruned.
pub const MIN_RETENTION: Duration = Duration::from_secs(1);
