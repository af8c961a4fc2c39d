//! Reading durable records.

mod batch;
mod fetch;
mod reader;
pub(crate) mod scan;
mod tail;

pub use batch::{Batch, Record};
pub use reader::Reader;
pub use tail::Tail;
