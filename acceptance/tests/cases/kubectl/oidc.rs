//! The `oidc` auth-provider, against a stand-in for an issuer that accepts each refresh token once, as Dex does.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
};

use acceptance::{
    Workspace,
    proxy::{Answer, Proxy},
    tls_server::REFUSAL,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::json;

use super::{Network, ask_kubectl, ask_provider};

/// Those with a number below 3 have expired.
fn id_token(number: u32) -> String {
    let claims = json!({ "exp": if number < 3 { 1 } else { 9_000_000_000_u64 } });
    format!("e30.{}.number-{number}", URL_SAFE_NO_PAD.encode(claims.to_string()))
}

fn issuer() -> Proxy {
    let (issuer, current) = (Proxy::alone(), AtomicU32::new(0));
    let endpoint = format!("{}/token", issuer.url);
    issuer.answer(move |seen| {
        if seen.path == "/.well-known/openid-configuration" {
            return Answer::Json(200, json!({ "token_endpoint": endpoint }));
        }
        let sends = |pair: &str| seen.body.split('&').any(|it| it == pair);
        if !sends(&format!("refresh_token=refresh-{}", current.load(SeqCst))) || !sends("client_secret=client-secret") {
            return Answer::Json(400, json!({ "error": "invalid_request" }));
        }
        let next = current.fetch_add(1, SeqCst) + 1;
        Answer::Json(
            200,
            json!({ "access_token": "a", "id_token": id_token(next), "refresh_token": format!("refresh-{next}") }),
        )
    });
    issuer
}

case! {
    fn renewed_tokens_are_saved_for_the_next_run_and_for_kubectl() {
        let (network, issuer, workspace) = (Network::start(), issuer(), Workspace::with_provider("tofu", "kubernetes = { config_path = \"config\" }"));
        let server = &network.servers[0];
        let path = workspace.folder.write("config", format!(
            "# A comment of the user's.\ncurrent-context: a\ncontexts: [{{name: a, context: {{cluster: a, user: a}}}}]\n\
             clusters: [{{name: a, cluster: {{server: 'https://127.0.0.1:{}', insecure-skip-tls-verify: true}}}}]\n\
             users:\n- name: a\n  user:\n    auth-provider:\n      name: oidc\n      config:\n        idp-issuer-url: {}\n        \
             client-id: a\n        client-secret: client-secret\n        id-token: {}\n        refresh-token: 'refresh-0'\n",
            server.port, issuer.url, id_token(0)
        ));
        fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
        ask_provider(&workspace).fails(&[REFUSAL]).never_says(&["refresh-", "client-secret"]);
        assert!(workspace.folder.read("config").starts_with("# A comment"));
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
        server.take().unwrap();

        let valid = [format!("authorization: Bearer {}", id_token(3))];
        ask_kubectl(std::slice::from_ref(&path), &[], &[]);
        assert_eq!(server.take().unwrap().identity, valid);
        issuer.take();
        ask_provider(&workspace).fails(&[REFUSAL]);
        assert_eq!(server.take().unwrap().identity, valid);
        assert!(issuer.take().is_empty());
    }

    fn tokens_that_cannot_be_saved_serve_for_the_run_with_a_warning() {
        let (network, issuer, workspace) = (Network::start(), issuer(), Workspace::with_provider("tofu", "kubernetes = { config_path = \"config\" }"));
        let settings = json!({ "idp-issuer-url": issuer.url, "client-id": "a", "client-secret": "client-secret", "refresh-token": "refresh-0" });
        let config = json!({
            "current-context": "a", "contexts": [{ "name": "a", "context": { "cluster": "a", "user": "a" } }],
            "clusters": [{ "name": "a", "cluster": { "server": format!("https://127.0.0.1:{}", network.servers[0].port), "insecure-skip-tls-verify": true } }],
            "users": [{ "name": "a", "user": { "auth-provider": { "name": "oidc", "config": settings } } }],
        });
        fs::set_permissions(workspace.folder.write("config", config.to_string()), PermissionsExt::from_mode(0o400)).unwrap();
        ask_provider(&workspace).fails(&[REFUSAL, "could not be saved in the kubeconfig", "read-only"]);
        assert_eq!(workspace.folder.read("config"), config.to_string());
    }
}
