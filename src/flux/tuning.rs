//! Reading back, as patches, what someone has tuned in a controller beyond the install options and the profile.
//!
//! An import has no release at hand. So a controller is compared with a copy of itself in which the fields that people
//! tune are as every release ships them. Where a release differs from that, a patch only repeats what it has.

use serde_json::{Value, json};

use super::{Options, Profile, controller_of, metadata::Metadata, names, pod};
use crate::manifest::{Document, Object, Role, array, leaves::leaves, text};

const STOCK_FLAGS: [&str; 7] = [
    "--enable-leader-election",
    "--events-addr",
    "--log-encoding",
    "--log-level",
    "--storage-adv-addr",
    "--storage-path",
    "--watch-all-namespaces",
];
const STOCK_VARIABLES: [&str; 4] = ["GOMAXPROCS", "GOMEMLIMIT", "RUNTIME_NAMESPACE", "TUF_ROOT"];
const STOCK_VOLUMES: [&str; 3] = ["data", "temp", "tmp"];

const OF_THE_POD: [&str; 13] = [
    "affinity",
    "dnsConfig",
    "hostAliases",
    "hostNetwork",
    "initContainers",
    "nodeSelector",
    "priorityClassName",
    "runtimeClassName",
    "securityContext",
    "serviceAccountName",
    "tolerations",
    "topologySpreadConstraints",
    "volumes",
];
const OF_THE_CONTAINER: [&str; 6] = ["args", "env", "envFrom", "resources", "securityContext", "volumeMounts"];

/// Gives the operations of a JSON 6902 patch for each controller that needs any, by its name.
pub fn patches(
    parts: &[&Object],
    options: &Options,
    profile: &Profile,
    metadata: &Metadata,
) -> Vec<(String, Vec<Value>)> {
    // A shard is a copy of its controller, which the profile makes again.
    let originals = parts.iter().filter(|it| names::component_named(it).is_some() || controller_of(it).is_none());
    let untuned = |part: &&Object| match controller_of(part) {
        Some(component) => as_shipped(part, component, options),
        None => (*part).clone(),
    };
    let mut expected: Vec<_> = originals.map(|it| Document::made_by("import", Role::Flux, untuned(it))).collect();
    profile.apply(&mut expected, options);
    let mut patches = Vec::new();
    for Document { mut object, .. } in expected.into_iter().filter(|it| controller_of(&it.object).is_some()) {
        metadata.apply(&mut object);
        if let Some(live) = parts.iter().find(|live| live.id() == object.id()) {
            let operations = operations(&object, live);
            patches.extend((!operations.is_empty()).then(|| (live.name().to_owned(), operations)));
        }
    }
    patches
}

fn as_shipped(live: &Object, component: &str, options: &Options) -> Object {
    let mut stock = live.clone();
    let serves_artifacts = matches!(component, names::SOURCE | names::SOURCE_WATCHER);
    let is_stock_volume = |it: &Value| STOCK_VOLUMES.contains(&text(&it["name"]));
    for field in OF_THE_POD {
        stock.remove(&pod::TEMPLATE_SPEC, field);
    }
    let (spec, manager) = (pod::spec(live), pod::manager(live));
    let volumes = array(&spec["volumes"]).iter().filter(|it| is_stock_volume(it));
    let tolerations = options.toleration_keys.iter().map(|key| json!({ "key": key, "operator": "Exists" }));
    for (field, value) in [
        ("nodeSelector", json!({ "kubernetes.io/os": "linux" })),
        ("securityContext", json!({ "fsGroup": 1337 })),
        ("serviceAccountName", json!(component)),
        ("priorityClassName", json!(spec["priorityClassName"].as_str().filter(|it| *it == "system-cluster-critical"))),
        ("tolerations", tolerations.collect()),
        ("volumes", volumes.map(|it| json!({ "name": it["name"], "emptyDir": {} })).collect()),
    ] {
        pod::put(&mut stock, field, value);
    }
    stock.put(&["spec", "replicas"], 1);

    let only = |field: &str, is_stock: &dyn Fn(&Value) -> bool| -> Value {
        array(&manager[field]).iter().filter(|it| is_stock(it)).cloned().collect()
    };
    let is_stock_flag = |argument: &Value| {
        let name = text(argument).split('=').next().unwrap_or_default();
        STOCK_FLAGS.contains(&name) || (component == names::SOURCE_WATCHER && name == "--feature-gates")
    };
    let requests = json!({ "cpu": if serves_artifacts { "50m" } else { "100m" }, "memory": "64Mi" });
    let restrictions = json!({
        "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] }, "readOnlyRootFilesystem": true,
        "runAsNonRoot": true, "seccompProfile": { "type": "RuntimeDefault" },
    });
    pod::edit_manager(&mut stock, |container| {
        container.put(&["args"], only("args", &is_stock_flag));
        container.put(&["env"], only("env", &|it| STOCK_VARIABLES.contains(&text(&it["name"]))));
        container.put(&["volumeMounts"], only("volumeMounts", &is_stock_volume));
        container.put(&["resources"], json!({ "limits": { "cpu": "1", "memory": "1Gi" }, "requests": requests }));
        container.put(&["securityContext"], restrictions);
        container.remove(&[], "envFrom");
    });
    stock
}

fn operations(expected: &Object, live: &Object) -> Vec<Value> {
    let of_pod = OF_THE_POD.iter().map(|field| format!("/spec/template/spec/{field}"));
    // In the release the controller's container is the first. If a sidecar has taken that place, it is not read back.
    let of_container = OF_THE_CONTAINER.iter().map(|field| format!("/spec/template/spec/containers/0/{field}"));
    let is_first = pod::spec(live)["containers"][0]["name"] == "manager";
    // A controller that is stopped is meant to run again.
    let replicas = (live["spec"]["replicas"] != 0).then(|| "/spec/replicas".to_owned());

    let mut operations = Vec::new();
    for path in replicas.into_iter().chain(of_pod).chain(of_container.filter(|_| is_first)) {
        let [was, is] = [expected, live].map(|it| it.pointer(&path).filter(|value| !is_empty(value)));
        match (was, is) {
            _ if was == is => {}
            (Some(Value::Array(was)), Some(Value::Array(is))) if is.starts_with(was) => {
                let added = is.iter().enumerate().skip(was.len());
                let added = added.filter(|(index, _)| !may_hold_secret(live, &format!("{path}/{index}")));
                operations
                    .extend(added.map(|(_, item)| json!({ "op": "add", "path": format!("{path}/-"), "value": item })));
            }
            (_, Some(_)) if may_hold_secret(live, &path) => {}
            // To add replaces what is there, and unlike a removal it also works where the release has nothing.
            (_, Some(value)) => operations.push(json!({ "op": "add", "path": path, "value": value })),
            (Some(_), None)
                if path.ends_with("Context") || path.ends_with("resources") || path.ends_with("Selector") =>
            {
                operations.push(json!({ "op": "add", "path": path, "value": {} }));
            }
            (_, None) => {}
        }
    }
    operations
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || *value == json!([]) || *value == json!({})
}

/// Patches are stored in state. What is left out for that is named in the plan, as a field that the apply would remove.
fn may_hold_secret(live: &Object, path: &str) -> bool {
    let steps: Vec<_> = path.split('/').skip(1).map(String::from).collect();
    let is_stock = |name: &[String]| name.iter().any(|step| STOCK_VARIABLES.contains(&step.as_str()));
    leaves(live).iter().any(|leaf| leaf.may_be_secret && leaf.pointer.starts_with(&steps) && !is_stock(&leaf.name))
}
