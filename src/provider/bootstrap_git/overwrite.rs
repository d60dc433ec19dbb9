//! What is lost when our `kustomization.yaml` replaces the one in Git. This hazard does not lie on the cluster, so even
//! the plan of a create can name it.

use serde_json::Value;

use crate::{
    manifest::{array, text, yaml},
    terraform::{Diagnostic, Report},
    words::all_bullets,
};

/// These fields list the files and folders whose objects Flux deploys.
const LISTS: [&str; 3] = ["resources", "components", "bases"];

/// `last_override` is what the last apply wrote. Only of what that listed has the user said that it is to go.
pub(super) fn check_pruning(
    in_git: &[u8],
    last_override: &str,
    next: &str,
    is_protected: bool,
    report: &Report,
) -> Result<(), Diagnostic> {
    let (dropped, ours) =
        (dropped_resources(&fields(in_git), &fields(next.as_bytes())), listed(&fields(last_override.as_bytes())));
    if dropped.is_empty() {
        return Ok(());
    }
    let of_others: Vec<_> = dropped.iter().filter(|path| !ours.contains(path)).collect();
    if !of_others.is_empty() {
        let detail = format!(
            "{}\n\nThe kustomization.yaml in Git lists these, and the one that would replace it does not, so Flux would \
             delete their objects. Nothing was changed. List them in kustomization_override, or take them out of that \
             file first.",
            all_bullets(of_others)
        );
        return Err(Diagnostic::error("This would have Flux prune workloads", detail));
    }
    let detail = format!(
        "kustomization_override no longer lists {} of its files and folders, so Flux will delete their objects. To keep \
         them, list them again.",
        dropped.len()
    );
    if is_protected {
        let detail = format!("{detail} To go ahead, first apply deletion_protection = false with no other change.");
        return Err(Diagnostic::error("deletion_protection refuses a change that would delete workloads", detail));
    }
    report.add(Diagnostic::warning("Flux may prune workloads", detail));
    Ok(())
}

/// `last_override` is what the last apply wrote. The plan itself shows what the user has taken out of that.
pub(super) fn warn_of_lost_settings(in_git: &[u8], last_override: &str, next: &str, report: &Report) {
    let (in_git, last, next) = (fields(in_git), fields(last_override.as_bytes()), fields(next.as_bytes()));
    let lost = lost_settings(&in_git, [&last, &next]);
    if !lost.is_empty() {
        let detail = format!(
            "{}\n\nThe kustomization.yaml in Git has these, and the one that replaces it does not, so they will no \
             longer apply to Flux. To keep them, copy them into kustomization_override.",
            all_bullets(lost)
        );
        report.add(Diagnostic::warning("Settings in Git will be lost", detail));
    }
}

/// It reads any kustomization, even one that we could not build. One that is not YAML has no effect to lose.
fn fields(file: &[u8]) -> Value {
    let documents = yaml::decode(file).and_then(|text| yaml::parse(&text)).unwrap_or_default();
    documents.into_iter().next().map(|document| document.value).unwrap_or_default()
}

fn listed(file: &Value) -> Vec<String> {
    let paths = LISTS.iter().flat_map(|list| array(&file[list]));
    paths.map(|path| text(path).trim_start_matches("./").trim_end_matches('/').to_owned()).collect()
}

fn dropped_resources(in_git: &Value, next: &Value) -> Vec<String> {
    let kept = listed(next);
    listed(in_git).into_iter().filter(|path| !kept.contains(path)).collect()
}

/// It quotes no key and no value, since the file may be from a configuration in which those were sensitive.
fn lost_settings(in_git: &Value, ours: [&Value; 2]) -> Vec<String> {
    let mut lost = Vec::new();
    for (field, value) in in_git.as_object().into_iter().flatten() {
        if ["apiVersion", "kind", "metadata"].contains(&field.as_str()) || LISTS.contains(&field.as_str()) {
            continue;
        }
        match value {
            Value::Null => {}
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    if !ours.iter().any(|file| array(&file[field]).contains(item)) {
                        lost.push(format!("{field}[{index}]"));
                    }
                }
            }
            Value::Object(entries) => {
                let count =
                    entries.iter().filter(|(key, entry)| ours.iter().all(|file| file[field][key] != **entry)).count();
                lost.extend((count > 0).then(|| format!("{count} of {field}")));
            }
            _ if ours.iter().any(|file| file[field] == *value) => {}
            _ => lost.push(field.clone()),
        }
    }
    lost
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_neither_override_has_is_lost() {
        let in_git = json!({
            "kind": "Kustomization", "resources": ["./a.yaml", "b.yaml"], "patches": ["kept", "removed", "by hand"],
            "commonAnnotations": { "a": "1", "b": "2" }, "namespace": "flux-system", "images": null, "components": ["../c/"],
        });
        let last = json!({ "patches": ["removed"] });
        let next = json!({ "resources": ["a.yaml"], "patches": ["new", "kept"], "commonAnnotations": { "a": "1" } });
        assert_eq!(dropped_resources(&in_git, &next), ["b.yaml", "../c"]);
        assert_eq!(lost_settings(&in_git, [&last, &next]), ["1 of commonAnnotations", "namespace", "patches[2]"]);
    }
}
