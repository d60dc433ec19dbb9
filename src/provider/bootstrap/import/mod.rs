//! Import: the arguments that would have made an installation, where they differ from the defaults.

mod settings;
mod sync;

use crate::{
    flux::{Options, names},
    installation::{self, Imported, Proof, Record},
    provider::{checks, configured::Flux, installation::store, run, timeouts::Action},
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
        let detail = "Name the namespace in which its controllers run, or ran. It is the last column of `kubectl get crds \
                      -l app.kubernetes.io/part-of=flux -L app.kubernetes.io/instance`.";
        return Err(Diagnostic::error(format!("There is no Flux in {namespace}"), detail));
    };
    describe(&imported, &mut state);
    Ok(store(state, &record))
}

fn describe(imported: &Imported, state: &mut Value) {
    state.set("version", imported.version.as_ref().map(ToString::to_string));
    state.set("sync", imported.sync.as_ref().map(|(source, root)| sync::describe(source, root)));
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
    settings::describe(&imported.parts.iter().collect::<Vec<_>>(), found, state);
}
