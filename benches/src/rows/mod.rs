//! The rows, in groups that share their workloads.

#[cfg(feature = "batch")]
mod batch;
#[cfg(feature = "embedded")]
mod embedded;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "batch")]
mod lanes;
#[cfg(feature = "batch")]
mod layers;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "embedded")]
mod views;
#[cfg(feature = "wal")]
mod wal;
#[cfg(feature = "writer")]
mod writer;

pub(crate) const ALL: &[fn() -> Vec<crate::Case>] = &[
    #[cfg(feature = "batch")]
    batch::cases,
    #[cfg(feature = "batch")]
    lanes::cases,
    #[cfg(feature = "batch")]
    layers::cases,
    #[cfg(feature = "wal")]
    wal::cases,
    #[cfg(feature = "writer")]
    writer::cases,
    #[cfg(feature = "embedded")]
    embedded::cases,
    #[cfg(feature = "embedded")]
    views::cases,
    #[cfg(feature = "postgres")]
    postgres::cases,
    #[cfg(feature = "http")]
    http::cases,
];
