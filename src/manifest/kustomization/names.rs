//! A kustomization's `namespace`, `namePrefix` and `nameSuffix`.

use serde_json::Value;

use super::{
    Kustomization,
    fields::{self, IfMissing, set_text},
    resource::{Resource, is_cluster_scoped},
};
use crate::manifest::{Copies, Object, Role, kinds};

/// Kubernetes gives the names of these a meaning, so they get no prefix or suffix.
const FIXED_NAMES: [&str; 3] = ["APIService", "CustomResourceDefinition", "Namespace"];

pub(super) fn set(resource: &mut Resource, kustomization: &Kustomization, copies: &mut Copies) -> Result<(), String> {
    let Kustomization { namespace, name_prefix: prefix, name_suffix: suffix, .. } = kustomization;
    for text in [namespace, prefix, suffix].into_iter().filter(|text| !text.is_empty()) {
        copies.add_key(text).map_err(|limit| format!("the names add more than {limit} in all; shorten them"))?;
    }
    if !namespace.is_empty() {
        resource.remember_name();
        set_namespace(&mut resource.document.object, namespace)?;
    }
    if FIXED_NAMES.contains(&resource.object().kind()) {
        return Ok(());
    }
    // The old root would prune itself, with all that it has deployed, as soon as it saw the commit.
    if resource.document.role == Role::Sync && !(prefix.is_empty() && suffix.is_empty()) {
        return Err("a prefix or a suffix would rename Flux's own sync; use it only in a folder of `resources`".into());
    }
    if !prefix.is_empty() {
        resource.prefixes.push(prefix.clone());
        resource.rename(format!("{prefix}{}", resource.object().name()));
    }
    if !suffix.is_empty() {
        resource.suffixes.push(suffix.clone());
        resource.rename(format!("{}{suffix}", resource.object().name()));
    }
    Ok(())
}

fn set_namespace(object: &mut Object, namespace: &str) -> Result<(), String> {
    if !is_cluster_scoped(object) {
        object.set_namespace(namespace);
    }
    let set = &mut |field: &mut Value| set_text(field, namespace);
    match object.kind() {
        _ if object.is(kinds::NAMESPACE) => fields::visit(object, "metadata/name", IfMissing::Create, set),
        "APIService" => fields::visit(object, "spec/service/namespace", IfMissing::Create, set),
        "CustomResourceDefinition" => {
            fields::visit(object, "spec/conversion/webhook/clientConfig/service/namespace", IfMissing::Skip, set)
        }
        // Any other subject moves only with an account that is part of the build.
        "RoleBinding" | "ClusterRoleBinding" => {
            let subjects = object.get_mut("subjects").and_then(Value::as_array_mut).into_iter().flatten();
            subjects.filter(|subject| subject["name"] == "default").for_each(|it| it["namespace"] = namespace.into());
            Ok(())
        }
        _ => Ok(()),
    }
}
