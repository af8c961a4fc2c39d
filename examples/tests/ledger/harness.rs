//! A server process, and a client plain enough to send anything.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

/// The binary, untouched by any `LEDGER_` variable of whoever runs the tests.
pub(crate) fn ledger() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ledger"));
    command.env_clear().env("LEDGER_LOG_LEVEL", "warn");
    // So that a busy machine changes no answer.
    command.env("LEDGER_VIEW_PATIENCE", "1h").env("LEDGER_CLIENT_TIMEOUT", "1h");
    command.envs(std::env::var_os("TMPDIR").map(|folder| ("TMPDIR", folder)));
    command
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub(crate) fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs a command that must fail, and returns its complaint.
#[track_caller]
pub(crate) fn fails(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < testkit::seeds::timeout(), "it never came about");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// `ledger serve` on a free port. Dropping it kills it.
pub(crate) struct Server {
    process: Child,
    pub(crate) client: Client,
}

impl Server {
    pub(crate) fn start(data: &Path, options: &[&str]) -> Self {
        Self::start_with(&[&["--data", data.to_str().unwrap()], options].concat())
    }

    pub(crate) fn start_with(options: &[&str]) -> Self {
        let mut command = ledger();
        command.args(["serve", "--listen", "127.0.0.1:0"]).args(options);
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim().strip_prefix("listening on ").expect("the server starts");
        Self { process, client: Client { address: address.to_owned() } }
    }

    pub(crate) fn signal(&self, name: &str) {
        succeeds(Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.process.id())));
    }

    pub(crate) fn wait(mut self) -> ExitStatus {
        self.process.wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) address: String,
}

impl Client {
    pub(crate) fn connect(&self) -> io::Result<Connection> {
        let stream = TcpStream::connect(&self.address)?;
        stream.set_read_timeout(Some(testkit::seeds::timeout()))?;
        Ok(Connection(BufReader::new(stream)))
    }

    /// `head` is the method and the path, and `headers` end in line breaks.
    pub(crate) fn send(&self, head: &str, headers: &str, body: &str) -> Response {
        self.connect().unwrap().exchange(&request(head, headers, body)).unwrap()
    }

    pub(crate) fn get(&self, path: &str) -> Response {
        self.send(&format!("GET {path}"), "", "")
    }

    pub(crate) fn post(&self, account: &str, id: &str, amount: i64) -> Response {
        self.connect().unwrap().exchange(&posting(account, id, amount)).unwrap()
    }

    /// An account's whole statement, page by page.
    pub(crate) fn lines(&self, account: &str) -> Vec<ledger::Line> {
        let mut lines: Vec<ledger::Line> = Vec::new();
        loop {
            let from = lines.last().map_or(0, |line| line.position + 1);
            let mut page = self.get(&format!("/accounts/{account}/entries?from={from}")).json();
            let page: Vec<_> = serde_json::from_value(page["entries"].take()).unwrap();
            if page.is_empty() {
                return lines;
            }
            lines.extend(page);
        }
    }
}

pub(crate) fn request(head: &str, headers: &str, body: &str) -> String {
    format!(
        "{head} HTTP/1.1\r\nHost: test\r\n{headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

pub(crate) fn posting(account: &str, id: &str, amount: i64) -> String {
    let head = format!("POST /accounts/{account}/entries");
    request(&head, &format!("Idempotency-Key: {id}\r\n"), &format!("{{\"amount\": {amount}}}"))
}

pub(crate) struct Connection(BufReader<TcpStream>);

impl Connection {
    pub(crate) fn write(&mut self, text: &str) -> io::Result<()> {
        self.0.get_mut().write_all(text.as_bytes())
    }

    pub(crate) fn exchange(&mut self, request: &str) -> io::Result<Response> {
        self.write(request)?;
        self.read()
    }

    pub(crate) fn read(&mut self) -> io::Result<Response> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if self.0.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let status = head[9..12].parse().unwrap();
        let mut response = Response { status, head, body: String::new() };
        let length = response.header("content-length").map_or(0, |text| text.parse().unwrap());
        let mut body = vec![0; length];
        self.0.read_exact(&mut body)?;
        response.body = String::from_utf8(body).unwrap();
        Ok(response)
    }
}

#[derive(Debug)]
pub(crate) struct Response {
    pub(crate) status: u16,
    head: String,
    pub(crate) body: String,
}

impl Response {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub(crate) fn replayed(&self) -> bool {
        self.header("idempotent-replayed") == Some("true")
    }

    #[track_caller]
    pub(crate) fn assert_problem(&self, status: u16, cause: &str) {
        assert_eq!(self.status, status, "{self:?}");
        assert_eq!(self.header("content-type"), Some("application/problem+json"));
        assert_eq!(self.json()["status"], status);
        assert!(self.json()["detail"].as_str().unwrap().contains(cause), "{self:?}");
    }
}
