//! An empty bare repository behind the real OpenSSH server, on a loopback port of its own.

use std::{fs, net::TcpStream, process::Command};

use serde_json::{Value, json};

use crate::{
    eventually,
    forge::forge_tool,
    process::{Folder, Process, free_port, output},
};

pub struct GitServer {
    pub url: String,
    pub known_hosts: String,
    pub port: u16,
    process: Option<Process>,
    pub folder: Folder,
}

pub fn check_sshd() -> Result<(), String> {
    let folder = Folder::temporary();
    make_key(&folder, "host", "ed25519");
    let checked = Command::new(forge_tool("sshd"))
        .args(["-t", "-f", "/dev/null", "-h"])
        .arg(folder.join("host"))
        .output()
        .unwrap();
    checked
        .status
        .success()
        .then_some(())
        .ok_or(format!("sshd cannot run here: {}", String::from_utf8_lossy(&checked.stderr).trim()))
}

/// Gives the private key's text. The public one is in `<name>.pub`.
pub fn make_key(folder: &Folder, name: &str, kind: &str) -> String {
    output(Command::new(forge_tool("ssh-keygen")).args(["-q", "-N", "", "-t", kind, "-f"]).arg(folder.join(name)));
    folder.read(name)
}

fn serve(folder: &Folder, port: u16) -> Process {
    let mut sshd = Command::new(forge_tool("sshd"));
    let process = Process::start(sshd.args(["-D", "-e", "-f"]).arg(folder.join("settings")), &folder.join("log"));
    eventually("sshd listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}

impl GitServer {
    pub fn start() -> Self {
        Self::start_with("")
    }

    /// `more_settings` are lines of an `sshd_config`.
    pub fn start_with(more_settings: &str) -> Self {
        let (folder, port) = (Folder::temporary(), free_port());
        for (name, kind) in [("host", "ecdsa"), ("other-host", "ed25519"), ("user", "ed25519"), ("second-user", "rsa")]
        {
            make_key(&folder, name, kind);
        }
        folder.write("authorized", folder.read("user.pub") + &folder.read("second-user.pub"));
        let (root, programs) = (folder.display().to_string(), forge_tool(""));
        let settings = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {root}/host\nHostKey {root}/other-host\nAuthorizedKeysFile {root}/authorized\n\
             PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nPerSourcePenalties no\nMaxStartups 100\n\
             SetEnv HOME={root} PATH={}:/usr/bin:/bin\n{more_settings}\n",
            programs.display()
        );
        folder.write("settings", settings);
        let process = Some(serve(&folder, port));
        let user = output(Command::new("id").arg("-un"));
        let (url, known_hosts) = (
            format!("ssh://{}@127.0.0.1:{port}{root}/fleet.git", user.trim()),
            format!("[127.0.0.1]:{port} {}", folder.read("host.pub")),
        );
        fs::create_dir(folder.join("fleet.git")).unwrap();
        let server = Self { url, known_hosts, port, process, folder };
        server.git(&["init", "--bare", "--initial-branch=main"]);
        server
    }

    /// Starts the server again, on the same port and with new keys.
    pub fn change_host_keys(&mut self) {
        self.process = None;
        for (name, kind) in [("host", "ecdsa"), ("other-host", "ed25519")] {
            fs::remove_file(self.folder.join(name)).unwrap();
            make_key(&self.folder, name, kind);
        }
        eventually("sshd has ended", || TcpStream::connect(("127.0.0.1", self.port)).is_err());
        self.process = Some(serve(&self.folder, self.port));
        self.known_hosts = format!("[127.0.0.1]:{} {}", self.port, self.folder.read("host.pub"));
    }

    /// As OpenSSH gives it, for the key in `known_hosts`.
    pub fn fingerprint(&self) -> String {
        let line = output(Command::new(forge_tool("ssh-keygen")).arg("-lf").arg(self.folder.join("host.pub")));
        line.split(' ').nth(1).unwrap().to_owned()
    }

    /// The provider's `git`.
    pub fn settings(&self) -> Value {
        json!({ "url": self.url, "ssh": { "private_key": self.folder.read("user"), "known_hosts": self.known_hosts } })
    }

    /// In the bare repository.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        self.git_in("fleet.git", arguments)
    }

    #[track_caller]
    pub fn git_in(&self, folder: &str, arguments: &[&str]) -> String {
        let mut git = Command::new(forge_tool("git"));
        git.env_clear().env("HOME", &*self.folder).env("PATH", format!("{}:/usr/bin:/bin", forge_tool("").display()));
        output(
            git.current_dir(self.folder.join(folder))
                .args(["-c", "user.name=Test", "-c", "user.email=test@forge.example"])
                .args(arguments),
        )
    }

    /// Commits, as someone else would, what `edit` does to the work tree `clone`.
    pub fn commit(&self, edit: impl FnOnce(&Folder)) {
        if self.folder.join("clone").exists() {
            fs::remove_dir_all(self.folder.join("clone")).unwrap();
        }
        self.git_in("", &["clone", "fleet.git", "clone"]);
        edit(&self.folder);
        [&["add", "--all"][..], &["commit", "--message=by hand"], &["push", "origin", "HEAD:main"]]
            .iter()
            .for_each(|it| drop(self.git_in("clone", it)));
    }

    pub fn commits(&self) -> usize {
        self.git(&["log", "--all", "--oneline"]).lines().count()
    }
}
