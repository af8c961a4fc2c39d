//! Throw-away PostgreSQL servers, started from the installed binaries on free loopback ports.

mod proxy;

use std::ffi::OsStr;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs, iter};

pub use proxy::Proxy;

/// Stops the servers and removes their directory once its input closes, which happens however the
/// test process ends.
const CLEAN_UP: &str = r#"
read _
for file in "$1"/pgbouncer-*.pid; do [ -f "$file" ] && kill "$(cat "$file")"; done
"$2" stop -D "$1/data" -m immediate
rm -rf "$1"
"#;

/// A server with a directory of its own. Both go when this is dropped or the process ends.
///
/// Every method panics on failure, with the program's output.
#[derive(Debug)]
pub struct Cluster {
    directory: PathBuf,
    port: u16,
    password: String,
    cleaner: Child,
}

impl Cluster {
    /// Creates and starts a server. `settings` are lines of `postgresql.conf`.
    pub fn start(settings: &[&str]) -> Self {
        let directory = env::temp_dir().join(format!("ferry-postgres-{:016x}", fastrand::u64(..)));
        fs::create_dir(&directory).expect("a temporary directory");
        hand_over(&directory, 0o700);
        let cleaner = command("sh", &directory)
            .args(["-c", CLEAN_UP, "sh"])
            .args([&directory, &program("pg_ctl")])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("a shell");
        let password = iter::repeat_with(fastrand::alphanumeric).take(20).collect();
        let cluster = Self { directory, port: free_port(), password, cleaner };

        cluster.write("password", &cluster.password);
        // MD5, since an unoptimised client takes long over SCRAM.
        let options = "-D data -U ferry -A md5 --pwfile password -E UTF8 --locale C --no-sync";
        cluster.run("initdb", options.split(' '));
        let own = format!("listen_addresses = '127.0.0.1'\nport = {}\n", cluster.port);
        let conf = own + "unix_socket_directories = ''\n" + &settings.join("\n") + "\n";
        cluster.write("data/postgresql.conf", &conf);
        cluster.restart();
        cluster
    }

    /// The port that the server listens on.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The superuser's URL.
    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    /// The superuser's URL, through a pooler or a proxy.
    pub fn url_at(&self, port: u16) -> String {
        format!("postgres://ferry:{}@127.0.0.1:{port}/postgres", self.password)
    }

    /// Runs SQL as the superuser, and returns the rows as lines with `|` between the columns.
    pub fn sql(&self, sql: &str) -> String {
        self.run("psql", ["-XAtq", "-d", &self.url(), "-c", sql])
    }

    /// Ends the server at once. It writes nothing more, and must recover from its log.
    pub fn crash(&self) {
        self.run("pg_ctl", ["stop", "-D", "data", "-m", "immediate"]);
    }

    /// Starts the server again on the same port, and waits until it takes connections.
    pub fn restart(&self) {
        self.run("pg_ctl", ["start", "-D", "data", "-l", "log"]);
    }

    /// Starts a pgbouncer in transaction mode, with that many server connections. Returns its port.
    pub fn pgbouncer(&self, server_connections: usize) -> u16 {
        let port = free_port();
        let name = format!("pgbouncer-{port}");
        self.write("users", &format!("\"ferry\" \"{}\"\n", self.password));
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = md5\nauth_file = users\n\
             pool_mode = transaction\ndefault_pool_size = {server_connections}\n\
             max_client_conn = 500\nserver_round_robin = 1\nserver_login_retry = 1\n\
             logfile = {name}.log\npidfile = {name}.pid\n",
            self.port
        );
        self.write(&name, &settings);
        self.run("pgbouncer", ["--daemon", "--quiet", &name]);
        let is_up = || {
            std::thread::park_timeout(std::time::Duration::from_millis(10));
            self.directory.join(format!("{name}.pid")).exists()
                && TcpStream::connect(("127.0.0.1", port)).is_ok()
        };
        assert!(iter::repeat_with(is_up).take(3000).any(|up| up), "pgbouncer did not start");
        port
    }

    /// Writes a file that only the server's user may read, and returns its path.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.directory.join(name);
        fs::write(&path, text).expect("a file in the cluster's directory");
        hand_over(&path, 0o600);
        path
    }

    /// The directory that holds `data/` and `log`, and that programs are [run](Self::run) in.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Runs a program as the server's user, and returns what it printed.
    pub fn run(&self, name: &str, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
        let output = command(program(name), &self.directory).args(arguments).output().expect(name);
        let printed = String::from_utf8_lossy(&output.stdout).trim_end().to_owned();
        assert!(
            output.status.success(),
            "{name}: {}{}",
            String::from_utf8_lossy(&output.stderr),
            { printed + &fs::read_to_string(self.directory.join("log")).unwrap_or_default() }
        );
        printed
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.cleaner.wait();
    }
}

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
static OTHER_USER: LazyLock<Option<(u32, u32)>> = LazyLock::new(|| {
    let id = |arguments: &[&str]| {
        let output = Command::new("id").args(arguments).output().expect("the program `id`");
        String::from_utf8_lossy(&output.stdout).trim().parse().expect("a numeric id")
    };
    (id(&["-u"]) == 0).then(|| (id(&["-u", "nobody"]), id(&["-g", "nobody"])))
});

fn command(program: impl AsRef<OsStr>, directory: &Path) -> Command {
    let mut command = Command::new(program);
    // No PGHOST or the like may point a program at another server.
    command.current_dir(directory).env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C");
    if let Some((user, group)) = *OTHER_USER {
        command.uid(user).gid(group);
    }
    command
}

fn hand_over(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).expect("a file of our own");
    if let Some((user, group)) = *OTHER_USER {
        chown(path, Some(user), Some(group)).expect("root may give a file away");
    }
}

/// Looks where Debian keeps the newest server, then along `PATH`.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let newest = versions.map(|version| version.path().join("bin")).max();
    let path = env::var_os("PATH").unwrap_or_default();
    let directories = newest.into_iter().chain(env::split_paths(&path)).chain(["/usr/sbin".into()]);
    let found = directories.map(|directory| directory.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not installed (on Debian: postgresql, pgbouncer)"))
}

/// A port below those given to outgoing connections, so that it stays free while a server is down.
fn free_port() -> u16 {
    let mut ports = iter::repeat_with(|| fastrand::u16(10_000..32_000));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("an endless search")
}
