//! Child processes and folders that cannot outlive us, however we end.
//!
//! Each has a watchdog: a shell in a process group of its own, which cleans up when its pipe from us closes.

use std::{
    fs::File,
    net::TcpListener,
    ops::Range,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{LazyLock, Mutex},
};

struct Watchdog(Child);

impl Watchdog {
    fn new(clean_up: &str, argument: &Path) -> Self {
        let script = format!("trap '' INT TERM HUP; read -r _; {clean_up}");
        let mut command = Command::new("sh");
        command.args(["-c", &script, "watchdog"]).arg(argument).process_group(0);
        Self(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("sh starts"))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        self.0.wait().expect("the watchdog ends");
    }
}

/// A child, with all that it starts.
pub struct Process {
    child: Child,
    watchdog: Option<Watchdog>,
}

impl Process {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let watchdog = Watchdog::new("kill -9 0", log);
        let log = File::create(log).expect("the log can be written");
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).process_group(watchdog.0.id() as i32);
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        Self { child, watchdog: Some(watchdog) }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the child can be waited for")
    }

    /// As Ctrl-C does: to the whole group.
    pub fn interrupt(&self) {
        let group = self.watchdog.as_ref().unwrap().0.id();
        output(Command::new("sh").args(["-c", &format!("kill -INT -{group}")]));
    }

    /// Only the child itself; what it started lives on.
    pub fn kill_alone(&mut self) {
        self.child.kill().expect("the child can be killed");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.watchdog.take();
        self.child.wait().expect("the child ends");
    }
}

pub struct Folder {
    path: PathBuf,
    _watchdog: Watchdog,
}

impl Folder {
    pub fn temporary() -> Self {
        let path = tempfile::Builder::new().prefix("flux-test-").tempdir().expect("a temporary folder").keep();
        // Twice, in case a process that is being killed was still writing there.
        Self { _watchdog: Watchdog::new(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, &path), path }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.join(name)).unwrap_or_default()).into_owned()
    }
}

impl std::ops::Deref for Folder {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

/// The standard output of a short command that must succeed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Below the range that the kernel gives to outgoing connections, which could take the port before its server does.
/// Never the same one twice, since a port looks free while its server is starting or stopped.
pub fn free_port() -> u16 {
    // Each run starts elsewhere, so that runs side by side seldom meet.
    static UNTRIED: LazyLock<Mutex<Range<u16>>> = LazyLock::new(|| Mutex::new(fastrand::u16(15_000..28_000)..32_000));
    UNTRIED.lock().unwrap().find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("a free port")
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    #[test]
    fn a_port_is_not_given_twice() {
        let ports: HashSet<_> = (0..2000).map(|_| super::free_port()).collect();
        assert_eq!(ports.len(), 2000);
    }
}
