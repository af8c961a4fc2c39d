//! A tower layer that batches calls in one ordered lane for each key.
