//! An exactly-once ledger service built on Ferry.
