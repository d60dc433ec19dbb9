//! A real Git server and OCI registry on loopback: Gitea, with one user and one private repository.

use std::{path::PathBuf, process::Command, sync::LazyLock};

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::{Method, blocking::Client};
use serde_json::{Value, json};

use crate::{
    Cluster, eventually,
    process::{Folder, Process, free_port, output},
    tools,
};

pub const USER: &str = "team";
pub const PASSWORD: &str = "forge-password-1";

static PREFIX: LazyLock<PathBuf> =
    LazyLock::new(|| tools::conda_environment(&["gitea=1.25.5", "openssh=10", "gnupg=2.5", "curl=8"]));

/// OpenSSH's programs, `git`, `gpg`, `curl` or `openssl`.
pub fn forge_tool(name: &str) -> PathBuf {
    PREFIX.join("bin").join(name)
}

pub struct Forge {
    /// As `host:port`.
    pub web: String,
    pub ssh: String,
    base: String,
    client: Client,
    _process: Process,
    _folder: Folder,
}

impl Forge {
    /// With a cluster it serves HTTPS, under that cluster's CA.
    pub fn start(tls: Option<&Cluster>) -> Self {
        let (folder, [port, ssh_port]) = (Folder::temporary(), [(); 2].map(|()| free_port()));
        let (scheme, web) = (if tls.is_some() { "https" } else { "http" }, format!("127.0.0.1:{port}"));
        let (certificate, key) = tls.map(|cluster| cluster.certificate(&["127.0.0.1"])).unwrap_or_default();
        let settings = format!(
            "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n\
             [server]\nPROTOCOL = {scheme}\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {scheme}://{web}/\nOFFLINE_MODE = true\n\
             CERT_FILE = {}\nKEY_FILE = {}\n\
             START_SSH_SERVER = true\nSSH_LISTEN_HOST = 127.0.0.1\nSSH_PORT = {ssh_port}\nBUILTIN_SSH_SERVER_USER = git\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\n[security]\nINSTALL_LOCK = true\n[cron.update_checker]\nENABLED = false\n",
            folder.write("certificate", certificate),
            folder.write("key", key),
        );
        folder.write("custom/conf/app.ini", settings);
        let gitea = || {
            let mut command = Command::new(PREFIX.join("bin/gitea"));
            command.env_clear().env("PATH", format!("{}:/usr/bin:/bin", PREFIX.join("bin").display()));
            command.env("HOME", &*folder).env("GITEA_WORK_DIR", &*folder).env("USER", "git").current_dir(&*folder);
            command
        };
        output(gitea().arg("migrate"));
        let account = [
            "--username",
            USER,
            "--password",
            PASSWORD,
            "--email",
            "team@forge.example",
            "--must-change-password=false",
        ];
        output(gitea().args(["admin", "user", "create"]).args(account));
        let mut process = Process::start(gitea().arg("web"), &folder.join("log"));
        let roots = tls.map(|cluster| reqwest::Certificate::from_pem(cluster.ca.as_bytes()).unwrap());
        let (client, base) =
            (Client::builder().tls_certs_only(roots).no_proxy().build().unwrap(), format!("{scheme}://{web}"));
        eventually("the forge answers", || {
            assert!(process.status().is_none(), "{}", folder.read("log"));
            client.get(format!("{base}/api/healthz")).send().is_ok()
        });
        Self { web, ssh: format!("127.0.0.1:{ssh_port}"), base, client, _process: process, _folder: folder }
    }

    /// Gives its URL.
    pub fn make_repository(&self) -> String {
        self.call(
            "user/repos",
            json!({ "name": "fleet", "private": true, "auto_init": true, "default_branch": "main" }),
        );
        format!("{}/{USER}/fleet.git", self.base)
    }

    pub fn commit(&self, path: &str, object: &Value) {
        self.put(path, &object.to_string());
    }

    /// Commits a file, in place of any that is there.
    pub fn put(&self, path: &str, content: &str) {
        let url = format!("{}/api/v1/repos/{USER}/fleet/contents/{path}", self.base);
        let send =
            |request: reqwest::blocking::RequestBuilder| request.basic_auth(USER, Some(PASSWORD)).send().unwrap();
        let old: Value = send(self.client.get(&url)).json().unwrap();
        let method = if old["sha"].is_string() { Method::PUT } else { Method::POST };
        let response = send(
            self.client.request(method, &url).json(&json!({ "content": STANDARD.encode(content), "sha": old["sha"] })),
        );
        assert!(response.status().is_success(), "{path}: {:?}", response.text());
    }

    pub fn protect_main(&self) {
        self.call(
            &format!("repos/{USER}/fleet/branch_protections"),
            json!({ "rule_name": "main", "enable_push": false }),
        );
    }

    pub fn add_deploy_key(&self, key: &str) {
        self.call(&format!("repos/{USER}/fleet/keys"), json!({ "title": "flux", "key": key, "read_only": true }));
    }

    fn call(&self, path: &str, body: Value) {
        let request = self.client.request(Method::POST, format!("{}/api/v1/{path}", self.base));
        let response = request.basic_auth(USER, Some(PASSWORD)).json(&body).send().unwrap();
        assert!(response.status().is_success(), "{path}: {:?}", response.text());
    }
}
