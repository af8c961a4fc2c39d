//! A sharded, async write-ahead log with group commit.
