//! Git hosts that differ from a plain one. A plan of `flux_bootstrap_git` fetches the branch, and needs no cluster.

use std::{collections::HashSet, fs, sync::Mutex};

use acceptance::{
    Workspace,
    fixtures::config_map,
    git_host::GitHost,
    git_server::GitServer,
    proxy::{Answer, Proxy, Seen},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::git::resource;

#[track_caller]
fn fetches(git: &Value) {
    Workspace::with_provider("tofu", &format!("git = {git}"))
        .write(&resource(""))
        .plan()
        .succeeds()
        .says(&["1 to add"])
        .never_says(&["Warning"]);
}

/// It stands in for a host that has one commit, and that answers by `rule` where that gives an answer.
fn host(rule: impl Fn(&Seen) -> Option<Answer> + Send + Sync + 'static) -> Proxy {
    let repository = GitHost::start().repository;
    repository.commit("main", &[("notes.yaml", vec![config_map("default", "notes")])]);
    let server = Proxy::alone();
    server.answer(move |seen| rule(seen).unwrap_or_else(|| Answer::Body(repository.serve(seen))));
    server
}

/// As GitLab does, it redirects only the first request for a repository that is named without `.git`.
fn redirecting_to(server: String) -> Proxy {
    host(move |seen| match seen.path.strip_prefix("/fleet/") {
        Some(rest) if seen.method == "GET" => Some(Answer::Redirect(format!("{server}/fleet.git/{rest}"))),
        Some(_) => Some(Answer::Status(404)),
        None => None,
    })
}

fn over_http(server: &Proxy) -> Value {
    json!({ "url": format!("{}/fleet", server.url), "http": { "password": "a-password", "allow_insecure_http": true } })
}

case! {
    #[needs(releases, sshd)]
    fn ssh_works_without_curve25519_and_with_a_space_in_the_path() {
        for exchange in ["ecdh-sha2-nistp384", "diffie-hellman-group14-sha256"] {
            let server = GitServer::start_with(&format!("KexAlgorithms {exchange}"));
            fs::rename(server.folder.join("fleet.git"), server.folder.join("our fleet.git")).unwrap();
            let mut settings = server.settings();
            settings["url"] = server.url.replace("fleet.git", "our%20fleet.git").into();
            settings["ssh"]["known_hosts"] = Value::Null;
            fetches(&settings);
        }
    }

    #[needs(releases)]
    fn a_redirect_is_followed_and_the_password_goes_to_no_other_server() {
        let same = redirecting_to(String::new());
        fetches(&over_http(&same));
        assert!(same.take().iter().all(|seen| !seen.authorization.is_empty()));

        let other = host(|_| None);
        fetches(&over_http(&redirecting_to(other.url.clone())));
        let seen = other.take();
        assert!(seen.iter().any(|it| it.method == "POST") && seen.iter().all(|it| it.authorization.is_empty()));
    }

    #[needs(releases)]
    fn a_read_that_fails_once_is_sent_again() {
        let failed = Mutex::new(HashSet::new());
        let server = host(move |seen| failed.lock().unwrap().insert(seen.method.clone()).then_some(Answer::Status(503)));
        fetches(&over_http(&server));
    }

    #[needs(releases)]
    fn the_login_wins_over_a_user_in_the_url_and_may_be_a_token_alone() {
        for (http, login) in [(json!({ "password": "a-password" }), "git:a-password"), (json!({ "username": "a-token" }), "a-token:")] {
            let expected = format!("Basic {}", STANDARD.encode(login));
            let server = host(move |seen| (seen.authorization != expected).then_some(Answer::Status(401)));
            let mut git = json!({ "url": server.url.replace("//", "//org@") + "/fleet", "http": http });
            git["http"]["allow_insecure_http"] = true.into();
            fetches(&git);
        }
    }
}
