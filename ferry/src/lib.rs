//! A tower layer that turns many concurrent calls into few batch calls.
