//! The store's URL. The driver reads most of it; the options that it lacks are taken out first.
//!
//! No message repeats the URL, and one whose password could be mistaken for another part is refused.

use std::{collections::HashMap, time::Duration};

use tokio_postgres::config::{Config, SslMode, TargetSessionAttrs};

use super::tls::{Check, Tls};
use crate::{Error, Result, store::is_postgres_url};

const OWN_OPTIONS: [&str; 7] =
    ["sslmode", "sslrootcert", "sslcert", "sslkey", "pool_size", "target_session_attrs", "gssencmode"];
/// Options of libpq's that tune something which is not used here, or is always right.
const IDLE_OPTIONS: [&str; 8] = [
    "client_encoding",
    "fallback_application_name",
    "gssdelegation",
    "gsslib",
    "keepalives_count",
    "krbsrvname",
    "sslcompression",
    "sslsni",
];
const DEFAULT_POOL_SIZE: usize = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Settings {
    /// One for each host, in their order. There is at least one.
    pub hosts: Vec<Config>,
    pub tls: Tls,
    pub pool_size: usize,
    /// Names the database in messages.
    pub place: String,
}

fn bad(why: impl std::fmt::Display) -> Error {
    Error::config(format!("the store's URL {why}"))
}

pub(super) fn parse(url: &str) -> Result<Settings> {
    if !is_postgres_url(url) {
        return Err(bad("must start with postgres://"));
    }
    let (address, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
    if address.matches('@').count() > 1 || query.contains('@') {
        return Err(bad("is ambiguous; in a user name or password, write @ as %40 and ? as %3F"));
    }
    let (own, others): (Vec<_>, Vec<_>) = (query.split('&').filter(|pair| !pair.is_empty())).partition(|pair| {
        pair.split_once('=').is_some_and(|(key, _)| OWN_OPTIONS.contains(&key) || IDLE_OPTIONS.contains(&key))
    });
    let mut config: Config = format!("{address}?{}", others.join("&")).parse().map_err(|error| {
        // What follows a password with a bare & in it is reported as an unknown option.
        match std::error::Error::source(&error).filter(|_| !query.contains("password=")) {
            Some(cause) => bad(format!("cannot be read: {cause}; correct that, or leave it out")),
            None => bad("cannot be read; check its options, and write & in a password as %26"),
        }
    })?;

    let mut own = decode(&own)?;
    if matches!(own.get("target_session_attrs").map(String::as_str), Some("read-only" | "standby")) {
        return Err(bad("asks for a standby, and Callboard has to write; leave out target_session_attrs"));
    }
    if own.get("gssencmode").is_some_and(|mode| mode == "require") {
        return Err(bad(
            "requires GSSAPI encryption, which Callboard lacks; use sslmode=require in the place of gssencmode",
        ));
    }
    let (mode, check) = match own.remove("sslmode").as_deref() {
        Some("disable") => (SslMode::Disable, Check::Nothing),
        None if own.get("sslrootcert").is_some_and(|roots| roots == "system") => (SslMode::Require, Check::Name),
        None | Some("allow" | "prefer") => (SslMode::Prefer, Check::Nothing),
        Some("require") => (SslMode::Require, Check::Nothing),
        Some("verify-ca") => (SslMode::Require, Check::Issuer),
        Some("verify-full") => (SslMode::Require, Check::Name),
        Some(_) => return Err(bad("has an unknown sslmode; use disable, prefer, require, verify-ca or verify-full")),
    };
    let pool_size = own.remove("pool_size").map_or(Some(DEFAULT_POOL_SIZE), |size| size.parse().ok());
    let pool_size = pool_size.filter(|size| (1..=1000).contains(size));
    let pool_size = pool_size.ok_or_else(|| bad("has a pool_size that is not a number from 1 to 1000"))?;
    let tls = Tls { check, roots: own.remove("sslrootcert"), cert: own.remove("sslcert"), key: own.remove("sslkey") };

    // Of several hosts, only the primary is of use.
    config.ssl_mode(mode).target_session_attrs(TargetSessionAttrs::ReadWrite);
    config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT));
    let count = config.get_hosts().len().max(config.get_hostaddrs().len());
    Ok(Settings {
        place: place(&config)?,
        hosts: (0..count).map(|index| only_host(&config, index)).collect(),
        tls,
        pool_size,
    })
}

/// `all` with one of its hosts. The driver has no way to take the others out.
fn only_host(all: &Config, index: usize) -> Config {
    let mut one = Config::new();
    all.get_hosts().get(index).map(|host| one.host(crate::platform::net::postgres_host_name(host)));
    all.get_hostaddrs().get(index).map(|address| one.hostaddr(*address));
    all.get_ports().get(index).or(all.get_ports().first()).map(|port| one.port(*port));
    all.get_user().map(|user| one.user(user));
    all.get_password().map(|password| one.password(password));
    all.get_dbname().map(|name| one.dbname(name));
    all.get_options().map(|options| one.options(options));
    all.get_connect_timeout().map(|limit| one.connect_timeout(*limit));
    all.get_tcp_user_timeout().map(|limit| one.tcp_user_timeout(*limit));
    all.get_keepalives_interval().map(|interval| one.keepalives_interval(interval));
    all.get_keepalives_retries().map(|retries| one.keepalives_retries(retries));
    one.keepalives(all.get_keepalives()).keepalives_idle(all.get_keepalives_idle());
    one.ssl_mode(all.get_ssl_mode()).ssl_negotiation(all.get_ssl_negotiation());
    one.channel_binding(all.get_channel_binding()).target_session_attrs(all.get_target_session_attrs());
    one
}

fn decode(pairs: &[&str]) -> Result<HashMap<String, String>> {
    // Here, unlike in a web address, + and # stand for themselves.
    let query = pairs.join("&").replace('+', "%2B").replace('#', "%23");
    let url = reqwest::Url::parse(&format!("options:?{query}")).map_err(|_| bad("has options that cannot be read"))?;
    Ok(url.query_pairs().into_owned().collect())
}

fn place(config: &Config) -> Result<String> {
    let host = match (config.get_hosts().first(), config.get_hostaddrs().first()) {
        (Some(host), _) => crate::platform::net::postgres_host_name(host),
        (None, Some(address)) => address.to_string(),
        (None, None) => return Err(bad("names no host; for a local socket add ?host=/var/run/postgresql")),
    };
    let name = config.get_dbname().or(config.get_user()).map(|name| format!("{name:?} ")).unwrap_or_default();
    Ok(format!("{name}at {host}:{}", config.get_ports().first().unwrap_or(&5432)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_shared_between_the_driver_and_the_store() {
        let url = " postgresql://me:p%40ss@db:6432/work?sslmode=verify-full&connect_timeout=2&sslrootcert=/a%20b+c&pool_size=3\n";
        let Settings { hosts, tls, pool_size, place } = parse(url).unwrap();
        let config = &hosts[0];
        assert_eq!((config.get_password(), config.get_ssl_mode()), (Some(&b"p@ss"[..]), SslMode::Require));
        assert_eq!(config.get_connect_timeout(), Some(&Duration::from_secs(2)));
        assert_eq!((tls.check, tls.roots.as_deref()), (Check::Name, Some("/a b+c")));
        assert_eq!((pool_size, place.as_str()), (3, "\"work\" at db:6432"));
    }

    #[test]
    fn each_host_keeps_its_port_and_the_options_of_psql_are_taken() {
        let url = "postgres://me@a:1,b:2/work?target_session_attrs=primary&gssencmode=disable&sslsni=1";
        let ports: Vec<_> =
            parse(url).unwrap().hosts.iter().map(|host| (host.get_hosts().len(), host.get_ports().to_vec())).collect();
        assert_eq!(ports, [(1, vec![1]), (1, vec![2])]);
    }

    #[test]
    fn a_bad_url_is_explained_without_its_password() {
        for (url, cause) in [
            ("mysql://me:hunter2@db", "must start with postgres://"),
            ("postgres://me:a@hunter2@db", "%40"),
            ("postgres://me:a?hunter2@db", "%3F"),
            ("postgres://db/work?password=a@hunter2", "%40"),
            ("postgres://db/work?password=a&hunter2=b", "%26"),
            ("postgres://me:hunter2/work", "`port`"),
            ("postgres://me:hunter2@db?sslmod=require", "`sslmod`"),
            ("postgres://me:hunter2@db?sslmode=on", "verify-full"),
            ("postgres://me:hunter2@db?pool_size=0", "pool_size"),
            ("postgres://me:hunter2@/work", "no host"),
            ("postgres://me:hunter2@db?gssencmode=require", "use sslmode"),
            ("postgres://me:hunter2@db?target_session_attrs=standby", "has to write"),
        ] {
            let error = parse(url).err().unwrap();
            assert!(error.message().contains(cause) && !error.message().contains("hunter2"), "{url}: {error}");
        }
    }
}
