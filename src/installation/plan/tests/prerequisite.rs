//! Whose the objects of a prerequisite are, in the cases that the model's Flux does not bring about.

use serde_json::{Value, json};

use super::{RELEASES, id, in_words, live, object};
use crate::{
    flux::names,
    installation::{
        Record,
        day_zero::{Deployer, Holdings, Prerequisite},
        observed::Observed,
        plan::judge_prerequisite,
        refusal::Decision,
    },
    manifest::{Document, Object, Role},
};

const AGENT: &str = "Deployment/net/agent";
const POOL: &str = "Widget/net/pool";
const SETUP: &str = "Pod/net/setup";

struct Site {
    prerequisite: Prerequisite,
    record: Record,
    observed: Observed,
}

impl Site {
    fn empty(objects: Vec<Object>) -> Self {
        let mut observed = Observed { cluster: "a".into(), has_no_deployers: true, ..Observed::default() };
        observed.addresses.extend(objects.iter().map(|it| (it.id(), live(&it.id().to_string(), json!({})).address())));
        let documents = objects.into_iter().map(|it| Document::made_by("test", Role::Prerequisite, it)).collect();
        let prerequisite = Prerequisite::new(documents, "net", Deployer::HelmRelease, true).unwrap();
        Self { prerequisite, record: Record::new("net"), observed }
    }

    fn applied() -> Self {
        let hook = json!({ "metadata": { "annotations": { "helm.sh/hook": "pre-install,pre-upgrade" } } });
        let mut site = Self::empty(vec![object(AGENT, json!({})), object(POOL, json!({})), object(SETUP, hook)]);
        let changes = judge_prerequisite(&site.prerequisite, &site.record, &site.observed).outcome.ok().unwrap();
        site.record = changes.record;
        for write in changes.writes {
            let mut applied = live(&write.put.object.id().to_string(), write.put.object.0);
            applied.object.put(&["metadata", "managedFields"], json!([entry(write.put.manager, "Apply")]));
            site.record.put_applied(write.document, &applied);
            site.observed.add([applied]);
        }
        site
    }

    fn edit(&mut self, key: &str, metadata: Value) {
        json_patch::merge(
            &mut self.observed.objects.get_mut(&id(key)).unwrap().object,
            &json!({ "metadata": metadata }),
        );
    }

    fn delete(&mut self, key: &str) {
        self.observed.objects.remove(&id(key));
    }

    /// Gives what is written, what Flux has, and the warnings.
    fn decide(&self) -> String {
        let Decision { hazards, outcome } = judge_prerequisite(&self.prerequisite, &self.record, &self.observed);
        let changes = match outcome {
            Ok(changes) => changes,
            Err(refusal) => return refusal.notice().summary,
        };
        let written: Vec<_> = changes.writes.iter().map(|write| write.put.object.name()).collect();
        let taken = Holdings::of(&changes.record).taken_over.into_iter().filter(|(_, is_taken)| *is_taken);
        let taken: Vec<_> = taken.map(|(key, _)| id(&key).name).collect();
        format!("writes [{}], Flux has [{}]. {}", written.join(" "), taken.join(" "), in_words(hazards))
    }
}

fn entry(manager: &str, operation: &str) -> Value {
    json!({ "manager": manager, "operation": operation, "fieldsV1": { "f:spec": {} } })
}

fn labels_of(group: &str) -> Value {
    json!({ format!("{group}/name"): "network", format!("{group}/namespace"): "flux" })
}

fn take_by_helm_3(site: &mut Site) {
    let managers = [entry(names::HELM, "Apply"), entry(names::HELM, "Update")];
    site.edit(AGENT, json!({ "labels": labels_of(names::HELM_RELEASE.0), "managedFields": managers }));
}

#[test]
fn each_object_is_written_only_while_it_is_ours() {
    type Case = (fn(&mut Site), &'static str);
    let cases: [Case; 8] = [
        (|_| {}, "writes [], Flux has []. "),
        (|site| site.delete(POOL), "writes [pool], Flux has []. "),
        (|site| site.delete(SETUP), "writes [], Flux has []. "),
        (take_by_helm_3, "writes [], Flux has [agent pool]. "),
        (
            |site| {
                take_by_helm_3(site);
                site.edit(SETUP, json!({ "managedFields": [] }));
            },
            "writes [], Flux has [agent setup pool]. ",
        ),
        (
            |site| site.edit(AGENT, json!({ "managedFields": [entry(names::HELM, "Apply"), entry("helm", "Update")] })),
            "writes [], Flux has []. Some objects are left as they are: - Deployment/net/agent",
        ),
        (
            |site| site.edit(AGENT, json!({ "labels": labels_of(names::KUSTOMIZATION.0) })),
            "writes [], Flux has [agent]. Flux has taken objects over by another kind",
        ),
        (
            |site| {
                [AGENT, POOL].into_iter().for_each(|key| site.delete(key));
                site.observed.has_no_deployers = false;
            },
            "writes [], Flux has [agent pool]. Flux seems to have pruned",
        ),
    ];
    for (change, expected) in cases {
        let mut site = Site::applied();
        change(&mut site);
        let decided = site.decide();
        assert!(decided.starts_with(expected) && (decided == expected || !expected.ends_with(' ')), "{decided}");
    }
}

#[test]
fn a_flux_whose_releases_take_nothing_over_is_refused_unless_the_objects_name_their_release() {
    let named = json!({ "metadata": { "annotations": { "meta.helm.sh/release-name": "network" } } });
    for (version, body, expected) in [
        ("v2.3.0", json!({}), "A HelmRelease of Flux v2.3.0 cannot take"),
        ("v2.3.0", named, "writes [agent]"),
        ("v2.4.0", json!({}), "writes [agent]"),
    ] {
        let mut site = Site::empty(vec![object(AGENT, body)]);
        site.observed.add([live(RELEASES, json!({ "metadata": { "labels": { names::VERSION: version } } }))]);
        assert!(site.decide().starts_with(expected), "{}", site.decide());
    }
}

#[test]
fn the_labels_that_flux_build_gives_are_no_hand_over() {
    let labelled = json!({ "metadata": { "labels": labels_of(names::KUSTOMIZATION.0) } });
    let site = Site::empty(vec![object(AGENT, labelled)]);
    assert_eq!(site.prerequisite.declared[&id(AGENT)].document.object["metadata"]["labels"], json!({}));
}
