//! Import: the arguments that would have made an installation, where they differ from the defaults.

use crate::{
    flux::{Options, names},
    installation::{self, Imported, Proof, Record},
    manifest::{Object, text},
    mask,
    provider::{Flux, checks, installation::store, run, timeouts::Action},
    terraform::{Call, Diagnostic, Stored, Value},
};

pub(in crate::provider) async fn import(call: &Call<Flux>, id: &str) -> Result<Stored, Diagnostic> {
    let (cluster, namespace) =
        id.rsplit_once('/').map_or((None, id), |(cluster, namespace)| (Some(cluster), namespace));
    checks::dns_label(namespace).map_err(|problem| {
        Diagnostic::error("Invalid import ID", format!("Give `namespace` or `cluster/namespace`: {problem}"))
    })?;
    let mut state = Value::map([
        ("id", Some(id)),
        ("cluster", cluster),
        ("namespace", Some(namespace)),
        ("on_destroy", Some("uninstall")),
    ]);
    state.set("create_namespace", true);
    state.set("adopt", false);
    let (op, mut record) = (run::required_operation(call, &state, Action::Read)?, Record::new(namespace));
    let Some(imported) = op.run(installation::import(&op, &mut record, &Proof::UsersWord)).await? else {
        let detail = "Name the namespace in which its controllers run; `kubectl get deployments -A -l app.kubernetes.io/part-of=flux` lists them.";
        return Err(Diagnostic::error(format!("There is no Flux in {namespace}"), detail));
    };
    describe(&imported, &mut state);
    Ok(store(state, &record))
}

fn describe(imported: &Imported, state: &mut Value) {
    state.set("version", imported.version.as_ref().map(ToString::to_string));
    state.set("sync", imported.sync.as_ref().map(|(source, root)| describe_sync(source, root)));
    let (Some(found), usual) = (&imported.options, Options::default()) else { return };
    let (components, extras): (Vec<_>, Vec<_>) =
        found.components.iter().partition(|it| names::DEFAULT_COMPONENTS.contains(&it.as_str()));
    let list = |items: Vec<&String>, is_usual: bool| (!is_usual).then(|| Value::list(items));
    let has_all = components.len() == usual.components.len();
    state.set("components", list(components, has_all));
    state.set("components_extra", list(extras.clone(), extras.is_empty()));
    state.set("toleration_keys", list(found.toleration_keys.iter().collect(), found.toleration_keys.is_empty()));
    state.set("image_pull_secret", found.image_pull_secret.as_ref());
    state.set("registry", Some(&found.registry).filter(|it| **it != usual.registry));
    state.set("cluster_domain", Some(&found.cluster_domain).filter(|it| **it != usual.cluster_domain));
    state.set("log_level", Some(&found.log_level).filter(|it| **it != usual.log_level));
    state.set("network_policy", (!found.network_policy).then_some(false));
    state.set("watch_all_namespaces", (!found.watch_all_namespaces).then_some(false));
}

fn describe_sync(source: &Object, root: &Object) -> Value {
    let (spec, applied) = (&source["spec"], &root["spec"]);
    let scheme = if spec["insecure"] == true { "http" } else { "https" };
    let address = spec["url"].as_str().unwrap_or(text(&spec["endpoint"]));
    let url = if address.contains("://") { address.to_owned() } else { format!("{scheme}://{address}") };
    let mut sync = Value::map([
        ("url", Some(without_password(&url).as_str())),
        ("bucket", spec["bucketName"].as_str()),
        ("path", applied["path"].as_str()),
        ("name", Some(root.name()).filter(|name| *name != root.namespace())),
        ("interval", spec["interval"].as_str().filter(|interval| *interval != "1m0s")),
        ("provider", spec["provider"].as_str().filter(|provider| *provider != "generic")),
        ("existing_secret", spec["secretRef"]["name"].as_str()),
        ("decryption_secret", applied["decryption"]["secretRef"]["name"].as_str()),
    ]);
    // In Flux's order of precedence.
    let full_name = |prefix| text(&spec["ref"]["name"]).strip_prefix(prefix);
    let [digest, commit, semver, tag, branch] =
        ["digest", "commit", "semver", "tag", "branch"].map(|name| (name, spec["ref"][name].as_str()));
    let references =
        [digest, commit, ("tag", full_name("refs/tags/")), ("branch", full_name("refs/heads/")), semver, tag, branch];
    references.into_iter().find(|(_, value)| value.is_some()).inspect(|(name, value)| sync.set(name, *value));
    sync.set("prune", (applied["prune"] == false).then_some(false));
    sync.set("recurse_submodules", (spec["recurseSubmodules"] == true).then_some(true));
    let substitutions = applied["postBuild"]["substitute"].as_object();
    sync.set(
        "substitutions",
        substitutions.map(|all| Value::map(all.iter().map(|(name, value)| (name.as_str(), text(value))))),
    );
    sync
}

fn without_password(text: &str) -> String {
    let Ok(mut url) = url::Url::parse(text) else { return String::new() };
    if url.query_pairs().any(|(name, _)| mask::names_a_secret(&name)) {
        url.set_query(None);
    }
    // Over HTTP a token may stand where the user does.
    let user = if url.scheme() == "ssh" { url.username().to_owned() } else { String::new() };
    url.set_password(None).and(url.set_username(&user)).map_or_else(|()| String::new(), |()| url.into())
}
