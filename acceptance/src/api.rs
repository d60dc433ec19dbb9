//! A small blocking Kubernetes client. Objects are named by key: `Kind/namespace/name`, or `Kind/name`.

use std::{
    collections::{BTreeMap, HashMap},
    io::{BufRead, BufReader},
    sync::{Arc, Mutex},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::{Method, blocking::Client};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Api {
    pub server: String,
    ca: String,
    token: String,
    /// Requests are made as this user, if there is one.
    impersonated: Option<String>,
    client: Client,
    /// From a kind to its preferred group version and its plural.
    kinds: Arc<Mutex<HashMap<String, (String, String)>>>,
}

/// The HTTP status, or 0 if there was no answer, and the message.
pub type Refusal = (u16, String);

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub fn key_of(object: &Value) -> String {
    let parts = [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]];
    parts.map(text).into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}

impl Api {
    pub fn new(server: &str, ca: &str, token: &str) -> Self {
        let root = reqwest::Certificate::from_pem(ca.as_bytes()).unwrap();
        let client =
            Client::builder().tls_certs_only([root]).no_proxy().timeout(Duration::from_secs(120)).build().unwrap();
        Self {
            server: server.into(),
            ca: ca.into(),
            token: token.into(),
            impersonated: None,
            client,
            kinds: Arc::default(),
        }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    pub fn impersonating(&self, user: &str) -> Self {
        Self { impersonated: Some(user.into()), ..self.clone() }
    }

    /// Reads what [`Self::kubeconfig`] wrote.
    pub fn of_kubeconfig(kubeconfig: &Value) -> Self {
        let cluster = &kubeconfig["clusters"][0]["cluster"];
        let ca = STANDARD.decode(text(&cluster["certificate-authority-data"])).unwrap();
        Self::new(
            text(&cluster["server"]),
            &String::from_utf8_lossy(&ca),
            text(&kubeconfig["users"][0]["user"]["token"]),
        )
    }

    pub fn kubeconfig(&self) -> String {
        let cluster = json!({ "server": self.server, "certificate-authority-data": STANDARD.encode(&self.ca) });
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{ "name": "test", "cluster": cluster }],
            "users": [{ "name": "test", "user": { "token": self.token } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
        })
        .to_string()
    }

    pub fn get(&self, key: &str) -> Option<Value> {
        match self.on(Method::GET, key, "", None) {
            Err((404, _)) => None,
            result => Some(must(key, result)),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    #[track_caller]
    pub fn object(&self, key: &str) -> Value {
        self.get(key).unwrap_or_else(|| panic!("{key} does not exist"))
    }

    #[track_caller]
    pub fn meta(&self, key: &str, field: &str) -> String {
        text(&self.object(key)["metadata"][field]).to_owned()
    }

    /// One metadata field of many objects, to compare before and after.
    #[track_caller]
    pub fn metas(&self, keys: &[impl AsRef<str>], field: &str) -> BTreeMap<String, String> {
        assert!(!keys.is_empty());
        keys.iter().map(|key| (key.as_ref().to_owned(), self.meta(key.as_ref(), field))).collect()
    }

    /// A kind that is not served has no objects.
    pub fn list(&self, kind: &str, labels: &str) -> Vec<Value> {
        let list = match self.on(Method::GET, kind, &format!("?labelSelector={labels}"), None) {
            Err((404, _)) => return Vec::new(),
            result => must(kind, result),
        };
        let mut items = list["items"].as_array().cloned().unwrap_or_default();
        for item in &mut items {
            (item["kind"], item["apiVersion"]) = (kind.into(), list["apiVersion"].clone());
        }
        items
    }

    pub fn keys(&self, kind: &str, labels: &str) -> Vec<String> {
        self.list(kind, labels).iter().map(key_of).collect()
    }

    /// In the kind's preferred version, unless the object names one.
    pub fn try_apply(&self, object: &Value, manager: &str) -> Result<Value, Refusal> {
        let mut object = object.clone();
        let (preferred, plural) = self.resolve(text(&object["kind"]), !object["apiVersion"].is_string())?;
        if object["apiVersion"].is_null() {
            object["apiVersion"] = preferred.into();
        }
        let path = path(text(&object["apiVersion"]), &plural, &key_of(&object));
        let path = format!("{path}?fieldManager={manager}&force=true");
        self.send(Method::PATCH, &path, Some(("application/apply-patch+yaml", &object)))
    }

    /// Waits for a kind whose CRD was only just made.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        let mut result = Err((0, String::new()));
        crate::eventually(&format!("{} can be made", key_of(object)), || {
            result = self.try_apply(object, "test");
            !matches!(result, Err((404, _)))
        });
        must(&key_of(object), result)
    }

    pub fn try_patch(&self, key: &str, part: &str, patch: &Value) -> Result<Value, Refusal> {
        self.on(Method::PATCH, key, &format!("{part}?fieldManager=test"), Some(("application/merge-patch+json", patch)))
    }

    #[track_caller]
    pub fn patch(&self, key: &str, patch: Value) -> Value {
        must(key, self.try_patch(key, "", &patch))
    }

    #[track_caller]
    pub fn set_status(&self, key: &str, status: Value) {
        must(key, self.try_patch(key, "/status", &json!({ "status": status })));
    }

    #[track_caller]
    pub fn delete(&self, key: &str) {
        must(key, self.on(Method::DELETE, key, "", None));
    }

    pub fn post(&self, key: &str, part: &str, body: &Value) -> Result<Value, Refusal> {
        self.on(Method::POST, key, part, Some(("application/json", body)))
    }

    /// Every object of a kind and then its changes, for a few seconds. A deleted object comes with `false`.
    pub fn watch(&self, kind: &str, mut each: impl FnMut(Value, bool)) -> Result<(), Refusal> {
        let (version, plural) = self.resolve(kind, false)?;
        // From the server's cache: with this etcd, a watch that asks for the latest state can fail for ever.
        let url =
            format!("{}{}?watch=true&resourceVersion=0&timeoutSeconds=3", self.server, path(&version, &plural, kind));
        let response = self.client.get(url).bearer_auth(&self.token).send().and_then(|it| it.error_for_status());
        let response = response.map_err(|error| {
            self.kinds.lock().unwrap().remove(kind);
            (0, error.to_string())
        })?;
        for line in BufReader::new(response).lines().map_while(Result::ok) {
            let mut event: Value = serde_json::from_str(&line).map_err(|error| (0, error.to_string()))?;
            if event["type"] != "ERROR" {
                each(event["object"].take(), event["type"] != "DELETED");
            }
        }
        Ok(())
    }

    /// A request on a key, or on a kind in all namespaces.
    pub fn on(&self, method: Method, key: &str, suffix: &str, body: Option<(&str, &Value)>) -> Result<Value, Refusal> {
        let kind = key.split('/').next().unwrap();
        let before = self.resolve(kind, false)?;
        let send = |(version, plural): &(String, String)| {
            self.send(method.clone(), &(path(version, plural, key) + suffix), body)
        };
        match send(&before) {
            // An upgrade may have taken the version away.
            Err((404, _))
                if before.0.contains("fluxcd")
                    && let now = self.resolve(kind, true)?
                    && now != before =>
            {
                send(&now)
            }
            result => result,
        }
    }

    pub fn send(&self, method: Method, path: &str, body: Option<(&str, &Value)>) -> Result<Value, Refusal> {
        let mut request = self.client.request(method, format!("{}{path}", self.server)).bearer_auth(&self.token);
        if let Some((content_type, body)) = body {
            request = request.header("content-type", content_type).body(body.to_string());
        }
        if let Some(user) = &self.impersonated {
            request = request.header("impersonate-user", user);
        }
        if matches!(path, "/api" | "/apis") {
            request = request.header("accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList");
        }
        let response = request.send().map_err(|error| (0, format!("{error:?}")))?;
        let (status, reply) = (response.status(), response.json::<Value>().unwrap_or_default());
        if status.is_success() { Ok(reply) } else { Err((status.as_u16(), text(&reply["message"]).to_owned())) }
    }

    fn resolve(&self, kind: &str, afresh: bool) -> Result<(String, String), Refusal> {
        let known = self.kinds.lock().unwrap().get(kind).cloned();
        if let Some(known) = known.filter(|(version, _)| !afresh || !version.contains("fluxcd")) {
            return Ok(known);
        }
        let mut kinds = HashMap::new();
        for root in ["/api", "/apis"] {
            for group in items(&self.send(Method::GET, root, None)?["items"]) {
                for version in items(&group["versions"]) {
                    let name = format!("{}/{}", text(&group["metadata"]["name"]), text(&version["version"]));
                    for resource in items(&version["resources"]) {
                        let place = (name.trim_start_matches('/').to_owned(), text(&resource["resource"]).to_owned());
                        kinds.entry(text(&resource["responseKind"]["kind"]).to_owned()).or_insert(place);
                    }
                }
            }
        }
        let found = kinds.get(kind).cloned();
        *self.kinds.lock().unwrap() = kinds;
        found.ok_or((404, format!("{kind} is not served")))
    }
}

fn path(version: &str, plural: &str, key: &str) -> String {
    let root = if version.contains('/') { "apis" } else { "api" };
    match key.split('/').collect::<Vec<_>>()[..] {
        [_, namespace, name] => format!("/{root}/{version}/namespaces/{namespace}/{plural}/{name}"),
        [_, name] => format!("/{root}/{version}/{plural}/{name}"),
        _ => format!("/{root}/{version}/{plural}"),
    }
}

#[track_caller]
fn must(what: &str, result: Result<Value, Refusal>) -> Value {
    result.unwrap_or_else(|(code, message)| panic!("{what}: {code} {message}"))
}
