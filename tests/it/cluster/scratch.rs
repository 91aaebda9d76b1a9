//! Servers of a test's own, for what must not be done to the shared one.

use std::{
    io::Write,
    os::unix::fs::chown,
    path::{Path, PathBuf},
};

use tempfile::TempDir;
use tokio::process::Command;

/// PostgreSQL and PgBouncer refuse to run as root.
const NOBODY: u32 = 65534;

/// A folder that a server may use, and a free port below those that the system hands out.
pub struct Place {
    pub folder: TempDir,
    pub port: u16,
}

impl Place {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        if rustix::process::geteuid().is_root() {
            chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let is_free = |port: &u16| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok();
        Self { folder, port: std::iter::repeat_with(|| fastrand::u16(10_000..20_000)).find(is_free).unwrap() }
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.folder.path()).kill_on_drop(true);
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub async fn run(&self, program: impl AsRef<Path>, arguments: &str) {
        let output = self.command(program).args(arguments.split(' ')).output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

pub struct Postgres(pub Place);

fn program(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("POSTGRES_BIN").expect("this needs tests/it/cluster/run")).join(name)
}

impl Postgres {
    /// One that trusts the user `callboard`. It is not started yet.
    pub async fn new() -> Self {
        let place = Place::new();
        place.run(program("initdb"), "-D data -U callboard -A trust -E UTF8 --no-locale --no-sync").await;
        Self(place)
    }

    pub async fn standby_of(primary: &Self) -> Self {
        let place = Place::new();
        place.run(program("pg_basebackup"), &format!("-D data -R -c fast --no-sync -d {}", primary.url())).await;
        Self(place)
    }

    pub fn url(&self) -> String {
        format!("postgres://callboard@127.0.0.1:{}/postgres", self.0.port)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.folder.path().join("data").join(name)
    }

    pub async fn start(&self, settings: &str) {
        let mut config = std::fs::OpenOptions::new().append(true).open(self.file("postgresql.conf")).unwrap();
        let own = format!("port = {}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''", self.0.port);
        writeln!(config, "{own}\nfsync = off\n{settings}").unwrap();
        self.control("start").await;
    }

    pub async fn control(&self, action: &str) {
        self.0.run(program("pg_ctl"), &format!("-s -w -D data -l log {action}")).await;
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let mut stop = self.0.command(program("pg_ctl"));
        let _ = stop.args(["-D", "data", "stop", "-m", "immediate"]).as_std_mut().output();
    }
}
