//! Sorts failures by what they say of a transaction's fate.

use std::error::Error;
use std::time::Duration;
use std::{fmt, iter};

use deadpool_postgres::PoolError;
use tokio_postgres::error::{Severity, SqlState};

use crate::store::StoreError;

/// Why a transaction did not report success.
#[derive(Debug)]
pub(super) enum Failure {
    /// There was no connection, so nothing was sent.
    Pool(PoolError),
    /// No connection came free in time, so nothing was sent.
    NoConnection(Duration),
    /// A statement failed, or the connection did.
    Statement(tokio_postgres::Error),
    /// The user's own SQL failed, and the transaction is rolled back.
    UserSql { error: tokio_postgres::Error, script: Option<usize> },
    /// The user's own SQL took too long, and no commit was sent.
    SlowSql { limit: Duration, script: usize },
    /// The server did not answer in time.
    Silence(Duration),
}

impl Failure {
    /// Lays a failure at the door of the user's SQL, unless the connection or the server failed.
    pub(super) fn of_user_sql(self, script: Option<usize>) -> Self {
        let is_theirs =
            self.code().is_some_and(|code| !is_in(code, &["08", "25006", "40003", "57P"]));
        match self {
            Self::Statement(error) if is_theirs => Self::UserSql { error, script },
            other => other,
        }
    }

    /// Whether the server rolled the statement back for a reason that may lie with one of its keys.
    pub(super) fn may_concern_one_key(&self) -> bool {
        self.is_users() || self.code().is_some_and(|code| !concerns_everyone(code))
    }

    /// The place of the operation that failed, or was running when the time ran out.
    pub(super) fn suspect(&self) -> Option<usize> {
        match *self {
            Self::UserSql { script, .. } => script,
            Self::SlowSql { script, .. } => Some(script),
            _ => None,
        }
    }

    /// Whether the transaction was rolled back for want of patience.
    pub(super) fn ran_out_of_time(&self) -> bool {
        matches!(self, Self::SlowSql { .. }) || matches!(self.code(), Some("55P03" | "57014"))
    }

    pub(super) fn is_denied(&self) -> bool {
        self.code() == Some(SqlState::INSUFFICIENT_PRIVILEGE.code())
    }

    fn is_users(&self) -> bool {
        matches!(self, Self::UserSql { .. } | Self::SlowSql { .. })
    }

    /// Whether a new connection might do better: after a failover, the old server may live on as a
    /// standby.
    pub(super) fn spoils_connection(&self) -> bool {
        self.code().is_none_or(|code| code == SqlState::READ_ONLY_SQL_TRANSACTION.code())
    }

    /// The SQLSTATE of an error that the session survived. A server that goes down for want of
    /// disk, say, may have written the commit first.
    fn code(&self) -> Option<&str> {
        let (Self::Statement(error) | Self::UserSql { error, .. }) = self else { return None };
        let error = error.as_db_error()?;
        (error.parsed_severity() == Some(Severity::Error)).then(|| error.code().code())
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        if failure.is_users() {
            // Never a refusal, which would mean that the fence moved.
            let passes = failure.code().is_some_and(|code| is_in(code, &["40", "53", "55P03"]));
            return if passes { Self::later(failure) } else { Self::permanent(failure) };
        }
        match (&failure, failure.code().map(fate)) {
            (Failure::Pool(_) | Failure::NoConnection(_), _) | (_, Some(Fate::Later)) => {
                Self::later(failure)
            }
            (_, Some(Fate::Refused)) => Self::Refused,
            (_, Some(Fate::Unknown) | None) => Self::unknown(failure),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pool(PoolError::Backend(error)) | Self::Statement(error) => {
                f.write_str(&describe(error))
            }
            Self::SlowSql { limit, .. } => write!(f, "the view's SQL did not end within {limit:?}"),
            Self::UserSql { error, .. } => write!(f, "the view's SQL failed: {}", describe(error)),
            Self::Pool(error) => error.fmt(f),
            Self::NoConnection(limit) => write!(f, "no connection to PostgreSQL within {limit:?}"),
            Self::Silence(limit) => write!(f, "PostgreSQL did not answer within {limit:?}"),
        }
    }
}

impl Error for Failure {}

/// The client's own message is only a heading, such as "db error". The server's detail is left out,
/// since it can quote a whole row.
fn describe(error: &tokio_postgres::Error) -> String {
    if let Some(error) = error.as_db_error() {
        return format!("PostgreSQL says: {} (SQLSTATE {})", error.message(), error.code().code());
    }
    let chain = iter::successors(Some(error as &dyn Error), |error| (*error).source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[derive(Debug, PartialEq)]
enum Fate {
    Refused,
    Later,
    Unknown,
}

fn fate(code: &str) -> Fate {
    match code {
        "23505" | "40001" | "40P01" => Fate::Refused,
        "55P03" | "57P03" => Fate::Later,
        _ if code.starts_with("53") => Fate::Later,
        _ => Fate::Unknown,
    }
}

/// Trouble with the connection, the transaction, the schema, the disk or the server, and statements
/// that may have completed. Sending fewer keys cures none of them.
fn concerns_everyone(code: &str) -> bool {
    is_in(code, &["08", "25", "3F", "40003", "42", "53100", "57P"])
}

fn is_in(code: &str, classes: &[&str]) -> bool {
    classes.iter().any(|class| code.starts_with(class))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_codes_promise_that_nothing_happened() {
        for code in ["23505", "40001", "40P01"] {
            assert_eq!(fate(code), Fate::Refused, "{code}");
        }
        for code in ["53000", "53100", "53200", "53300", "55P03", "57P03"] {
            assert_eq!(fate(code), Fate::Later, "{code}");
        }
        for code in ["08000", "08006", "08007", "08P01", "40003", "57014", "57P01", "XX000"] {
            assert_eq!(fate(code), Fate::Unknown, "{code}");
        }
    }

    #[test]
    fn a_statement_that_may_have_completed_is_never_sent_again_in_halves() {
        assert!(["08007", "40003", "57P01"].into_iter().all(concerns_everyone));
        assert!(!["22001", "23505", "40P01", "54000", "55P03"].into_iter().any(concerns_everyone));
    }
}
