//! Settings, and the way from a URL or a pool to a ready store.

mod schema;
mod tls;
mod url;

use std::time::Duration;

use deadpool_postgres::{Manager, Pool, Runtime};
use tower::BoxError;

use self::schema::Schema;
use super::PostgresStore;
use super::database::Database;
use super::failure::Failure;
use crate::store::Cause;

/// The settings of a [`PostgresStore`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    schema: String,
    max_connections: usize,
    timeout: Duration,
    create: bool,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            schema: "ferry".into(),
            max_connections: 12,
            timeout: Duration::from_secs(8),
            create: true,
        }
    }
}

impl Builder {
    /// The schema that holds the store, `ferry` by default. The name is taken exactly as given.
    /// Stores in different schemas share nothing.
    pub fn schema(self, name: impl Into<String>) -> Self {
        Self { schema: name.into(), ..self }
    }

    /// The size of the pool that [`connect`](Self::connect) makes. The default of 12 lets eight
    /// processes share a server that takes the usual 100 connections.
    pub fn max_connections(self, max_connections: usize) -> Self {
        Self { max_connections, ..self }
    }

    /// How long to wait for a connection, and for each answer from the server, at most a day.
    /// The default of 8 seconds runs out just before a writer's own deadline.
    ///
    /// A lock is awaited for a quarter of this. After half of it, the server ends a transaction
    /// whose client has gone quiet, so that is how long a stalled process can hold up a key.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Whether to create the store if the schema holds none, as by default. A tool that works on an
    /// existing store turns this off, so that a mistyped URL gives [`ConnectError::NoStore`].
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// Connects to a `postgres://` URL, and creates or upgrades the schema if need be. Any number of
    /// processes may do so at once.
    ///
    /// With `sslmode=require` or `verify-full`, the server's certificate and name are checked,
    /// against `sslrootcert` if given and the system's authorities otherwise.
    ///
    /// # Errors
    ///
    /// If the URL or a setting is bad, the server is out of reach, or the schema cannot be brought
    /// to this release's version. No error holds the password.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<PostgresStore, ConnectError> {
        if !(1..=10_000).contains(&self.max_connections) {
            return Err(ConnectError::invalid("max_connections must be from 1 to 10000"));
        }
        let (mut config, tls) = url::parse(url.as_ref())?;
        if config.get_connect_timeout().is_none() {
            // For each host, so that there is time to try the next one.
            config.connect_timeout(self.timeout / 3);
        }
        let pool = Pool::builder(Manager::new(config, tls.connector()?))
            .max_size(self.max_connections)
            .runtime(Runtime::Tokio1);
        self.with_pool(pool.build().expect("the pool has a runtime")).await
    }

    /// As [`connect`](Self::connect), on connections from your own pool. The store leaves no
    /// setting and no open transaction on them.
    ///
    /// # Errors
    ///
    /// As [`connect`](Self::connect).
    pub async fn with_pool(self, pool: Pool) -> Result<PostgresStore, ConnectError> {
        if self.timeout.is_zero() || self.timeout > Duration::from_secs(24 * 60 * 60) {
            return Err(ConnectError::invalid("timeout must be more than zero and at most a day"));
        }
        let schema = Schema::named(&self.schema)?;
        let database = Database::new(pool, schema.quoted(), self.timeout);
        Box::pin(schema.migrate(&database, self.create)).await?;
        Ok(PostgresStore::start(database))
    }

    /// The SQL that makes the schema, for an owner to run when the store's own role may not. Script
    /// `i` leads from version `i` to version `i + 1`, as one transaction.
    ///
    /// # Errors
    ///
    /// If the schema's name is bad.
    pub fn migrations(&self) -> Result<Vec<String>, ConnectError> {
        Ok(Schema::named(&self.schema)?.scripts())
    }
}

/// Why a [`PostgresStore`] could not be set up.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The URL, a file that it names, or a setting is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The server was out of reach, or turned the connection down.
    #[error("cannot connect to PostgreSQL: {0}")]
    Connection(Cause),
    /// The schema could not be read, created or upgraded.
    #[error("cannot set up the store's schema: {0}")]
    Schema(Cause),
    /// The schema of this name holds no store, and [`Builder::create`] is off.
    #[error("there is no store in the schema {0:?}")]
    NoStore(String),
    /// A later release has changed the schema in a way that this one cannot work with.
    #[error("the store's schema has version {found}, and this release knows only {known}")]
    NewerSchema {
        /// The version in the database.
        found: u32,
        /// The latest version that this release knows.
        known: u32,
    },
}

impl ConnectError {
    fn invalid(reason: impl Into<String>) -> Self {
        Self::Invalid(reason.into())
    }

    fn schema(failure: Failure) -> Self {
        let advice = match failure.is_denied() {
            true => {
                "; have an owner run the SQL from `migrations()` and grant this role its tables"
            }
            false => "",
        };
        Self::Schema(BoxError::from(format!("{failure}{advice}")).into())
    }

    fn connection(failure: Failure) -> Self {
        let cause = failure.to_string();
        // Other clients check nothing under `sslmode=require`, so this can come as a surprise.
        let advice = match cause.contains("invalid peer certificate") {
            true => {
                "; name the provider's certificate authority with sslrootcert=FILE, and add \
                 sslmode=verify-ca if the certificate is for another host name"
            }
            false => "",
        };
        Self::Connection(BoxError::from(cause + advice).into())
    }
}
