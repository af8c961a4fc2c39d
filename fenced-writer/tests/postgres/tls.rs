//! Encrypted connections, against a server that takes no others.

use testkit::postgres::Cluster;

use crate::harness::patient;

/// Writes `NAME.pem` and `NAME.key`.
fn certify(server: &Cluster, name: &str, options: &str) {
    let request = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
         -keyout {name}.key -out {name}.pem {options}"
    );
    server.run("openssl", request.split_whitespace());
}

#[tokio::test]
#[ignore = "needs PostgreSQL and openssl"]
async fn the_server_is_verified_unless_the_url_says_otherwise() {
    let server = Cluster::start(&["fsync = off"]);
    let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
    certify(&server, "ca", "");
    certify(&server, "stranger", "");
    certify(&server, "server", &format!("{signed} -addext subjectAltName=DNS:localhost"));
    certify(&server, "holder", signed);
    for setting in ["ssl_cert_file = '../server.pem'", "ssl_key_file = '../server.key'"] {
        server.sql(&format!("ALTER SYSTEM SET {setting}"));
    }
    server.sql("ALTER SYSTEM SET ssl_ca_file = '../ca.pem'");
    server.sql("ALTER SYSTEM SET ssl = on");
    server
        .sql("CREATE ROLE holder SUPERUSER LOGIN; CREATE ROLE bound SUPERUSER LOGIN PASSWORD 'pw'");
    let rules = "hostssl all holder 127.0.0.1/32 cert\nhostssl all all 127.0.0.1/32 md5\n";
    server.write("data/pg_hba.conf", rules);
    server.crash();
    server.restart();

    for (who_and_where, query, refusal) in [
        ("bound:pw@localhost", "", None),
        ("bound:pw@localhost", "sslmode=disable", Some("no encryption")),
        ("bound:pw@localhost", "sslmode=no-verify", None),
        ("bound:pw@localhost", "sslmode=require", Some("sslrootcert")),
        ("bound:pw@localhost", "sslmode=require&sslrootcert=~/stranger.pem", Some("UnknownIssuer")),
        (
            "bound:pw@localhost",
            "sslmode=verify-ca&sslrootcert=~/stranger.pem",
            Some("UnknownIssuer"),
        ),
        ("bound:pw@localhost", "sslmode=require&sslrootcert=~/absent.pem", Some("sslrootcert")),
        ("bound:pw@localhost", "sslrootcert=~/ca.pem&channel_binding=require", None),
        ("bound:pw@127.0.0.1", "sslmode=verify-full&sslrootcert=~/ca.pem", Some("not valid for")),
        ("bound:pw@127.0.0.1", "sslmode=verify-ca&sslrootcert=~/ca.pem", None),
        ("holder@localhost", "sslrootcert=~/ca.pem", Some("client certificate")),
        ("holder@localhost", "sslrootcert=~/ca.pem&sslcert=~/holder.pem&sslkey=~/holder.key", None),
    ] {
        let query = query.replace('~', server.directory().to_str().unwrap());
        let port = server.port();
        let url = format!("postgres://{who_and_where}:{port}/postgres?hostaddr=127.0.0.1&{query}");
        match (patient("ferry").connect(url).await, refusal) {
            (Ok(_), None) => {}
            (Err(error), Some(cause)) if error.to_string().contains(cause) => {}
            (outcome, _) => panic!("{who_and_where} with {query}: {outcome:?}"),
        }
    }
}
