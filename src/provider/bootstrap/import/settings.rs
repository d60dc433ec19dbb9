//! The settings, read back from Flux's objects.

use std::collections::BTreeMap;

use crate::{
    flux::{self, Identity, Options, Profile, Proxy, Storage, metadata::Metadata, names, pause, tuning, variables},
    installation,
    manifest::{Id, Object, yaml},
    terraform::Value,
};

pub(super) fn describe(parts: &[&Object], options: &Options, state: &mut Value) {
    let config_map = parts.iter().find(|part| variables::is_config_map(part));
    state.set("variables", config_map.map(|config_map| Value::map(config_map.data())));

    state.set("paused", parts.iter().any(|part| pause::replicas_to_resume(part).is_some()).then_some(true));

    let mut digests = BTreeMap::new();
    for (name, image) in flux::images(parts.iter().copied().filter(|part| names::component_named(part).is_some())) {
        digests.extend(image.split_once('@').map(|(_, digest)| (name, digest.to_owned())));
    }
    state.set("image_digests", unless_empty(digests));

    let metadata = Metadata::infer(parts);
    let profile = Profile::infer(parts, options);
    let patches = tuning::patches(parts, options, &profile, &metadata, installation::is_declared);
    let described = patches.iter().map(|(object, operations)| describe_patch(object, operations, &profile));
    state.set("patches", (!patches.is_empty()).then(|| Value::list(described)));
    if metadata != Metadata::default() {
        let fields = [("labels", unless_empty(metadata.labels)), ("annotations", unless_empty(metadata.annotations))];
        state.set("common_metadata", Value::map(fields));
    }
    state.set("profile", (profile != Profile::default()).then(|| describe_profile(profile)));
}

fn describe_patch(object: &Id, operations: &[serde_json::Value], profile: &Profile) -> Value {
    let mut target = Value::map([("kind", &object.kind), ("name", &object.name)]);
    // Each shard has a patch of its own, and this says that it is left out on purpose.
    let has_shards = !profile.shards.is_empty() && names::COMPONENTS.contains(&object.name.as_str());
    target.set("annotation_selector", has_shards.then_some("!sharding.fluxcd.io/role"));
    Value::map([("target", target), ("patch", yaml::to_string(&operations.into()).into())])
}

fn describe_profile(profile: Profile) -> Value {
    let storage = |Storage { class, size }| Value::map([("class", class), ("size", Some(size))]);
    let identity = |Identity { cloud, name, azure_tenant, controllers }| {
        let is_usual = controllers.iter().eq([names::SOURCE]);
        let mut identity = Value::map([("provider", cloud.name()), ("identity", &name)]);
        identity.set("tenant_id", azure_tenant);
        identity.set("controllers", (!is_usual).then(|| Value::list(controllers)));
        identity
    };
    let proxy = |Proxy { http, https, no_proxy }| {
        let mut proxy = Value::map([("http", http), ("https", https)]);
        proxy.set("no_proxy", (!no_proxy.is_empty()).then(|| Value::list(no_proxy)));
        proxy
    };
    Value::map([
        ("multitenant", profile.multitenant.then_some(Value::Bool(true))),
        ("tenant_service_account", profile.tenant_account.map(Value::from)),
        ("shards", (!profile.shards.is_empty()).then(|| Value::list(profile.shards))),
        ("storage", profile.storage.map(storage)),
        ("workload_identity", profile.identity.map(identity)),
        ("feature_gates", unless_empty(profile.feature_gates)),
        ("proxy", profile.proxy.map(proxy)),
    ])
}

fn unless_empty<T: Into<Value>>(entries: BTreeMap<String, T>) -> Option<Value> {
    (!entries.is_empty()).then(|| Value::map(entries))
}
