//! The user's schema version, and the way up from older ones.

use serde::de::DeserializeOwned;
use tower::BoxError;

use crate::codec::{self, Value};
use crate::error::{Error, catch_panic};
use crate::store::Record;

/// A state stored under an older schema version, as an upgrade is given it.
#[derive(Clone, Copy, Debug)]
pub struct OlderState<'a>(&'a Record);

impl OlderState<'_> {
    /// The version that it was stored under.
    pub fn version(&self) -> u32 {
        self.0.version
    }

    /// Decodes it as the type that this version used.
    ///
    /// # Errors
    ///
    /// [`Error::Undecodable`] if it is not a `T`.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        codec::decode(&self.0.state)
    }
}

type Upgrade<S> = Box<dyn Fn(OlderState<'_>) -> Result<S, BoxError> + Send + Sync>;

pub(crate) struct Schema<S> {
    pub(crate) version: u32,
    pub(crate) upgrade: Upgrade<S>,
}

impl<S: Value> Default for Schema<S> {
    fn default() -> Self {
        Self { version: 0, upgrade: Box::new(|older| Ok(older.decode()?)) }
    }
}

impl<S: Value> Schema<S> {
    /// Refuses a record from a newer program, whose fields this one would drop.
    pub(crate) fn check(&self, record: &Record) -> Result<(), Error> {
        if record.version > self.version {
            return Err(Error::NewerSchema { stored: record.version, ours: self.version });
        }
        Ok(())
    }

    pub(crate) fn state(&self, record: &Record) -> Result<Option<S>, Error> {
        self.check(record)?;
        if !record.extent.exists() {
            return Ok(None);
        }
        if record.version == self.version {
            return codec::decode(&record.state).map(Some);
        }
        let upgrade = || (self.upgrade)(OlderState(record)).map_err(|error| error.to_string());
        catch_panic(upgrade).flatten().map(Some).map_err(|cause| Error::Undecodable {
            position: None,
            cause: format!("the upgrade from version {} failed: {cause}", record.version).into(),
        })
    }
}
