//! The command line. Every setting is also an environment variable.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use fenced_writer::{Retention, embedded};
use ledger::{Limits, Settings};
use tracing::level_filters::LevelFilter;

use crate::arguments::{address, folder, positive_duration, retention_age, view_patience};
use crate::load::{Plan, Target};

/// An exactly-once ledger: accounts that take concurrent credits and debits over HTTP
#[derive(Parser)]
#[command(name = "ledger", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,

    /// The least severe events to log: error, warn, info, debug, trace or off
    #[arg(long, env = "LEDGER_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    #[arg(global = true, help_heading = "Logs")]
    pub(crate) log_level: LevelFilter,

    /// How events are written to standard error
    #[arg(long, env = "LEDGER_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    #[arg(global = true, help_heading = "Logs")]
    pub(crate) log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Serve the ledger over HTTP. It has no authentication: whoever can connect can post
    Serve(Serve),
    /// Load a ledger in a temporary folder, reopen it, and check every answer
    Demo(Plan),
    /// Send credits and debits to a running ledger. They are booked like any others
    Load {
        /// Where the ledger is served
        #[arg(long, env = "LEDGER_URL", default_value = "http://127.0.0.1:8080")]
        url: Target,
        #[command(flatten)]
        plan: Plan,
    },
    /// Fold every log again, and compare it with the state and the views. Works while serving
    Verify(Location),
    /// Empty the views and fill them again from the logs. Works while serving
    Rebuild(Location),
    /// Copy an embedded store to a new folder, which opens as a store. Works while serving
    Backup {
        /// The folder of the store
        #[arg(long, env = "LEDGER_DATA", value_name = "DIR", value_parser = folder())]
        data: PathBuf,
        /// The folder to create
        #[arg(long, env = "LEDGER_BACKUP_TO", value_name = "DIR", value_parser = folder())]
        to: PathBuf,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Location {
    /// The folder of an embedded store
    #[arg(long, env = "LEDGER_DATA", value_name = "DIR", value_parser = folder())]
    pub(crate) data: Option<PathBuf>,

    /// A PostgreSQL database, which any number of ledgers may share. Other users of this machine
    /// can read a command line, so give a URL with a password in the environment
    #[cfg(feature = "postgres")]
    #[arg(long, env = "LEDGER_POSTGRES", value_name = "URL", hide_env_values = true)]
    pub(crate) postgres: Option<String>,
}

impl Location {
    pub(crate) fn folder(data: PathBuf) -> Self {
        Self {
            data: Some(data),
            #[cfg(feature = "postgres")]
            postgres: None,
        }
    }
}

#[derive(Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    pub(crate) location: Location,

    /// The address to listen on. Port 0 picks a free one
    #[arg(long, env = "LEDGER_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDR")]
    #[arg(value_parser = address)]
    pub(crate) listen: String,

    /// Open connections, beyond which one is answered 503
    #[arg(long, env = "LEDGER_MAX_CONNECTIONS", value_name = "N")]
    #[arg(default_value = Limits::default().max_connections.to_string())]
    max_connections: NonZeroU32,

    /// Postings that may wait, half of them for one account, beyond which one is answered 503
    #[arg(long, env = "LEDGER_MAX_QUEUED", value_name = "N")]
    #[arg(default_value = Settings::default().max_queued.to_string())]
    max_queued: NonZeroU32,

    /// How long a client may stall or idle before it loses its connection
    #[arg(long, env = "LEDGER_CLIENT_TIMEOUT", value_name = "TIME")]
    #[arg(default_value = humantime::format_duration(Limits::default().client_timeout).to_string())]
    #[arg(value_parser = positive_duration)]
    client_timeout: Duration,

    /// How long a durable posting waits for the views before it is answered 202
    #[arg(long, env = "LEDGER_VIEW_PATIENCE", value_name = "TIME")]
    #[arg(default_value = humantime::format_duration(Settings::default().view_patience).to_string())]
    #[arg(value_parser = view_patience)]
    view_patience: Duration,

    /// With --data, about how much memory the store may use, in MiB [default: 384]
    #[arg(long, env = "LEDGER_MEMORY_MIB", value_name = "N")]
    #[cfg_attr(feature = "postgres", arg(conflicts_with = "postgres"))]
    memory_mib: Option<NonZeroU32>,

    /// With --data, how much disk the store may use, in MiB. Near that, postings are answered 503
    #[arg(long, env = "LEDGER_DISK_MIB", value_name = "N")]
    #[cfg_attr(feature = "postgres", arg(conflicts_with = "postgres"))]
    #[arg(value_parser = clap::value_parser!(u32).range(4..))]
    disk_mib: Option<u32>,

    /// Remove entries older than this, such as 90d (1s at least). Their keys go with them
    #[arg(long, env = "LEDGER_RETAIN_FOR", value_name = "TIME", help_heading = "Retention")]
    #[arg(value_parser = retention_age)]
    retain_for: Option<Duration>,

    /// Remove all but this many entries of each account
    #[arg(long, env = "LEDGER_RETAIN_LAST", value_name = "N", help_heading = "Retention")]
    retain_last: Option<u64>,

    /// With --retain-last, keep younger entries anyway, so that resends are known for this long,
    /// 1s at least [default: 24h, or --retain-for if that is less]
    #[arg(long, env = "LEDGER_RETAIN_AT_LEAST", value_name = "TIME", help_heading = "Retention")]
    #[arg(value_parser = retention_age, requires = "retain_last")]
    retain_at_least: Option<Duration>,
}

impl Serve {
    pub(crate) fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.max_connections = self.max_connections.get() as usize;
        limits.client_timeout = self.client_timeout;
        limits
    }

    pub(crate) fn budgets(&self) -> embedded::Builder {
        let mut store = embedded::Builder::default();
        if let Some(mib) = self.memory_mib {
            store = store.memory_bytes((mib.get() as usize).saturating_mul(1 << 20));
        }
        if let Some(mib) = self.disk_mib {
            store = store.disk_bytes(u64::from(mib) << 20);
        }
        store
    }

    pub(crate) fn settings(&self) -> anyhow::Result<Settings> {
        let mut settings = Settings::default();
        settings.max_queued = self.max_queued.get() as usize;
        settings.view_patience = self.view_patience;
        settings.retention = self.retention()?;
        if let Some(retention) = settings.retention {
            settings.retention_interval = retention.interval();
        }
        Ok(settings)
    }

    fn retention(&self) -> anyhow::Result<Option<Retention>> {
        let Some(count) = self.retain_last else {
            return Ok(self.retain_for.map(Retention::by_age).transpose()?);
        };
        let max_age = self.retain_for.unwrap_or(Duration::MAX);
        let min_age = self.retain_at_least.unwrap_or(max_age.min(Duration::from_hours(24)));
        anyhow::ensure!(min_age <= max_age, "--retain-at-least is longer than --retain-for");
        Ok(Some(Retention::by_count(count, min_age)?.and_by_age(max_age)?))
    }
}
