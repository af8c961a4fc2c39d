//! Reads a connection URL. The client library knows most parameters; those for TLS are read here.
//!
//! No message repeats a value from the URL, since a slip can put the password anywhere in it.

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};

use super::ConnectError;
use super::tls::{Check, Tls};

pub(super) fn parse(url: &str) -> Result<(Config, Tls), ConnectError> {
    let (address, query) = split(url.trim())?;
    let (mut tls, mut mode, mut others) = (Tls::default(), None, Vec::<String>::new());
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let (name, value) = parameter.split_once('=').ok_or(bad("a parameter has no `=`"))?;
        let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
        match (name, value.as_str()) {
            ("sslmode", _) => mode = Some(value),
            ("ssl", "true" | "1") => mode = mode.or(Some("require".into())),
            ("sslrootcert", _) => tls.roots = Some(value),
            ("sslcert", _) => tls.certificate = Some(value),
            ("sslkey", _) => tls.key = Some(value),
            ("keepalives_count", _) => others.push(parameter.replacen("count", "retries", 1)),
            ("fallback_application_name", _) => {
                others.insert(0, parameter.replacen("fallback_", "", 1))
            }
            // These ask for what happens anyway.
            ("pgbouncer", _)
            | ("client_encoding", "UTF8" | "utf8" | "UTF-8" | "utf-8" | "auto")
            | ("gssencmode", "disable")
            | ("sslsni", "1")
            | ("target_session_attrs", "primary") => {}
            _ if format!("postgres://?{parameter}").parse::<Config>().is_ok() => {
                others.push(parameter.into());
            }
            // What follows an unescaped `&` in a password looks like a parameter's name.
            _ if others.iter().any(|it| it.starts_with("password=")) && !is_libpqs(name) => {
                return Err(bad("a parameter is unknown (in a password, write & as %26)"));
            }
            _ => {
                return Err(bad(&format!(
                    "the parameter {name:?}, or its value, is not supported"
                )));
            }
        }
    }
    let config = format!("{address}?{}", others.join("&")).parse::<Config>();
    let mut config = config.or(Err(bad("its user, host, port or database is malformed")))?;
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        return Err(bad("it names no host (for a Unix socket, add ?host=/its/directory)"));
    }
    if config.get_target_session_attrs() == TargetSessionAttrs::ReadOnly {
        return Err(bad("target_session_attrs must be read-write"));
    }
    // A standby would show a reader less than was acknowledged.
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    if config.get_application_name().is_none() {
        config.application_name("ferry");
    }
    let (mode, check) = encryption(mode.as_deref(), &tls)?;
    config.ssl_mode(mode);
    Ok((config, Tls { check, ..tls }))
}

/// Parts the parameters from the rest, refusing a URL in which a password could pass for a host or a
/// user's name.
fn split(url: &str) -> Result<(&str, &str), ConnectError> {
    if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
        return Err(bad("it must start with postgres:// or postgresql://"));
    }
    let (credentials, rest) = url.split_once('@').unwrap_or(("", url));
    let ends_in_query = credentials.split_once('?').is_some_and(|(_, tail)| tail.contains('='));
    if rest.contains('@') || ends_in_query {
        return Err(bad("in a user name, password or parameter, write @ as %40 and ? as %3F"));
    }
    let query = rest.split_once('?').map(|(_, query)| query);
    Ok(query.map_or((url, ""), |query| (&url[..url.len() - query.len() - 1], query)))
}

/// As libpq has it, except that whoever demands TLS or names a certificate gets the server verified.
fn encryption(mode: Option<&str>, tls: &Tls) -> Result<(SslMode, Check), ConnectError> {
    let names_files = tls.roots.is_some() || tls.certificate.is_some();
    let has_own_roots = tls.roots.as_deref().is_some_and(|roots| roots != "system");
    match mode {
        Some("disable") => Ok((SslMode::Disable, Check::Nothing)),
        None | Some("allow" | "prefer") if !names_files => Ok((SslMode::Prefer, Check::Nothing)),
        None | Some("allow" | "prefer" | "require" | "verify-full") => {
            Ok((SslMode::Require, Check::IssuerAndName))
        }
        Some("verify-ca") if has_own_roots => Ok((SslMode::Require, Check::Issuer)),
        // Anyone can get some certificate from a public authority.
        Some("verify-ca") => Err(bad("sslmode=verify-ca needs sslrootcert to name a file")),
        Some("no-verify") => Ok((SslMode::Require, Check::Nothing)),
        Some(_) => Err(bad(
            "sslmode must be disable, allow, prefer, require, verify-ca, verify-full or no-verify",
        )),
    }
}

/// Whether `name` is one of libpq's parameters that the client library lacks.
fn is_libpqs(name: &str) -> bool {
    const NAMES: &str = "client_encoding gssdelegation gssencmode gsslib krbsrvname passfile \
        replication require_auth requirepeer requiressl service ssl_max_protocol_version \
        ssl_min_protocol_version sslcertmode sslcompression sslcrl sslcrldir sslpassword sslsni";
    NAMES.split(' ').any(|known| known == name)
}

fn bad(reason: &str) -> ConnectError {
    ConnectError::invalid(format!("bad PostgreSQL URL: {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn asking_for_tls_gets_the_server_verified() {
        for (query, mode, check) in [
            ("", SslMode::Prefer, Check::Nothing),
            ("?sslmode=disable", SslMode::Disable, Check::Nothing),
            ("?sslmode=require", SslMode::Require, Check::IssuerAndName),
            ("?ssl=true", SslMode::Require, Check::IssuerAndName),
            ("?sslmode=require&channel_binding=require", SslMode::Require, Check::IssuerAndName),
            ("?sslmode=verify-full&sslrootcert=system", SslMode::Require, Check::IssuerAndName),
            ("?sslrootcert=ca.pem", SslMode::Require, Check::IssuerAndName),
            ("?sslmode=verify-ca&sslrootcert=ca.pem", SslMode::Require, Check::Issuer),
            ("?pgbouncer=true&sslmode=no-verify&", SslMode::Require, Check::Nothing),
        ] {
            let (config, tls) = parse(&format!(" postgresql://u:p@db:6543/app{query}\n")).unwrap();
            assert_eq!((config.get_ssl_mode(), tls.check), (mode, check), "{query}");
            assert_eq!((config.get_ports(), config.get_dbname()), (&[6543][..], Some("app")));
        }
    }

    #[test]
    fn libpqs_names_for_what_is_supported_are_taken() {
        let query = "client_encoding=UTF8&keepalives_count=3&application_name=first&\
            fallback_application_name=second&target_session_attrs=primary";
        let (config, _) = parse(&format!("postgres://db?{query}")).unwrap();
        assert_eq!(config.get_keepalives_retries(), Some(3));
        assert_eq!(config.get_application_name(), Some("first"));
    }

    #[test]
    fn a_password_may_hold_what_is_not_ambiguous() {
        for (written, meant) in [("a/b+c==", "a/b+c=="), ("a?b#c", "a?b#c"), ("a%40b", "a@b")] {
            let (config, _) = parse(&format!("postgres://u:{written}@db/app?ssl=true")).unwrap();
            assert_eq!(config.get_password(), Some(meant.as_bytes()));
        }
    }

    #[test]
    fn what_is_not_understood_is_refused_by_name() {
        for (url, named) in [
            ("host=db user=u", "postgres://"),
            ("postgres://db?sslmode=requird", "sslmode"),
            ("postgres://db?sslcrl=list.pem", "sslcrl"),
            ("postgres://db?schema=public", "schema"),
            ("postgres://db?sslpassword=x", "sslpassword"),
            ("postgres://db?password=x&passfile=y", "passfile"),
            ("postgres://db?sslmode=verify-ca", "sslrootcert"),
            ("postgres://db:port/app", "port"),
            ("postgres://u:p@ss@db/app", "%40"),
            ("postgres:///app", "host"),
        ] {
            let message = parse(url).unwrap_err().to_string();
            assert!(message.contains(named), "{url}: {message}");
        }
    }

    #[test]
    fn no_password_shows_however_it_is_written() {
        const PIECES: [&str; 12] =
            ["@", "?", "&", "=", "/", ":", "%", "#", ",", "[", "é", "SECRET"];
        testkit::seeds::for_each(5000, |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            let pieces = (0..random.usize(1..8)).map(|_| random.choice(PIECES).unwrap());
            let password: String = pieces.collect();
            for url in [
                format!("postgres://u:{password}@db/app?sslmode=require"),
                format!("postgres://u@db/app?password={password}"),
                format!("postgres://db/app?password={password}&user=u"),
            ] {
                let shown = format!("{:?}", parse(&url));
                assert!(!shown.contains("SECRET"), "{url} shows {shown}");
            }
        });
    }
}
