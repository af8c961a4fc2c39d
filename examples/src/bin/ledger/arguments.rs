//! Reading the command line: which variables count, which values pass, and what is never quoted.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, Command, CommandFactory, FromArgMatches};
use fenced_writer::limits::MIN_RETENTION;

use crate::cli::Cli;

/// Parses the arguments or exits, without quoting a misplaced one that may hold a password.
pub(crate) fn read() -> Cli {
    let matches = without_void_variables(Cli::command()).try_get_matches();
    matches.and_then(|matches| Cli::from_arg_matches(&matches)).unwrap_or_else(|mut error| {
        use ContextKind::{InvalidArg, InvalidSubcommand, InvalidValue};
        for kind in [InvalidArg, InvalidSubcommand, InvalidValue] {
            if error.get(kind).is_some_and(|quoted| is_connection_string(&quoted.to_string())) {
                error.insert(kind, ContextValue::String("<a URL or connection string>".into()));
            }
        }
        error.exit()
    })
}

/// A variable is void if it is empty, or if it is for one store and a flag names the other.
fn without_void_variables(command: Command) -> Command {
    let is_given =
        |flag| env::args_os().any(|it| it.to_string_lossy().split('=').next() == Some(flag));
    let is_void = |option: &Arg| match option.get_long() {
        Some("postgres") if is_given("--data") => true,
        Some("data" | "memory-mib" | "disk-mib") if is_given("--postgres") => true,
        _ => option.get_env().and_then(env::var_os).is_some_and(|value| value.is_empty()),
    };
    command
        .mut_args(|option| if is_void(&option) { option.env(None) } else { option })
        .mut_subcommands(without_void_variables)
}

/// Either of PostgreSQL's two forms: a URL, or `host=… password=…`.
fn is_connection_string(text: &str) -> bool {
    text.contains("://") || (text.contains("password") && text.contains('='))
}

pub(crate) fn folder() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        ensure!(!is_connection_string(&path.to_string_lossy()), "it must be a local folder");
        Ok(path)
    })
}

pub(crate) fn address(text: &str) -> anyhow::Result<String> {
    ensure!(!is_connection_string(text), "it must be a host and a port");
    Ok(text.into())
}

pub(crate) fn positive_duration(text: &str) -> anyhow::Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(!duration.is_zero(), "it must be more than zero");
    Ok(duration)
}

/// The writer would refuse more too, but only once the store is open.
pub(crate) fn view_patience(text: &str) -> anyhow::Result<Duration> {
    let patience = positive_duration(text)?;
    ensure!(patience <= Duration::from_hours(365 * 24), "it must be at most 365 days");
    Ok(patience)
}

pub(crate) fn retention_age(text: &str) -> anyhow::Result<Duration> {
    let age = humantime::parse_duration(text)?;
    ensure!(age >= MIN_RETENTION, "it must be at least {MIN_RETENTION:?}, to protect resends");
    Ok(age)
}
