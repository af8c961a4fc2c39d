//! Commit, then project: read-side views that always catch up with their log.
