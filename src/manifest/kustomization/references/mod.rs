//! Rewrites each reference to an object that the build has renamed or moved.

mod table;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    fields::{self, IfMissing},
    resource::{NO_NAMESPACE, Resource},
};
use crate::manifest::{Object, array, kinds, text};

/// What matters of an object at either end of a reference.
#[derive(Clone)]
struct Party {
    name: String,
    /// This is empty if the object names none.
    own_namespace: String,
    namespace: String,
    first_namespace: String,
    prefixes: Vec<String>,
    suffixes: Vec<String>,
}

struct Index {
    /// The objects of Kubernetes' own kinds, by their kind and each name that they had before a step.
    renamed: BTreeMap<(String, String), Vec<Party>>,
    /// For each namespace that objects began in, those that they are in now.
    moves: BTreeMap<String, BTreeSet<String>>,
}

struct Referrer<'a> {
    index: &'a Index,
    party: Party,
    /// A RoleBinding sees into the namespaces of its accounts.
    account_namespaces: Vec<String>,
}

pub(super) fn follow_renames(resources: &mut [Resource]) -> Result<(), String> {
    let index = Index::new(resources);
    for resource in resources {
        let party = Party::of(resource);
        let object = &mut resource.document.object;
        let (id, role_kind) = (object.id(), object["roleRef"]["kind"].clone());
        let referrer = Referrer { index: &index, party, account_namespaces: account_namespaces(object) };
        for (path, kind) in table::references_in(&id.kind) {
            if path != "roleRef/name" || role_kind == kind {
                fields::visit(object, &path, IfMissing::Skip, &mut |field| referrer.follow(field, kind))
                    .map_err(|problem| format!("in {path} of {id}, {problem}"))?;
            }
        }
    }
    Ok(())
}

fn account_namespaces(object: &Object) -> Vec<String> {
    let subjects = if object.kind() == "RoleBinding" { array(&object["subjects"]) } else { &[] };
    let accounts = subjects.iter().filter(|subject| subject["kind"] == "ServiceAccount");
    accounts.filter_map(|account| account["namespace"].as_str()).map(String::from).collect()
}

impl Index {
    fn new(resources: &[Resource]) -> Self {
        let mut index = Self { renamed: BTreeMap::new(), moves: BTreeMap::new() };
        for resource in resources {
            let (party, id) = (Party::of(resource), resource.object().id());
            index.moves.entry(party.first_namespace.clone()).or_default().insert(party.namespace.clone());
            if kinds::is_built_in(&id) {
                for name in resource.earlier_names.iter().map(|it| &it.name).collect::<BTreeSet<_>>() {
                    index.renamed.entry((id.kind.clone(), name.clone())).or_default().push(party.clone());
                }
            }
        }
        index
    }
}

impl Referrer<'_> {
    /// The field is a name, a map with a name and perhaps a namespace, or a list of either.
    fn follow(&self, field: &mut Value, kind: &str) -> Result<(), String> {
        match field {
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.follow(item, kind))?,
            Value::Object(entries) => {
                let name = text(entries.get("name").ok_or("a reference has no name; add one")?);
                let mut candidates = self.candidates(kind, name);
                if let Some(namespace) = entries.get("namespace").map(text) {
                    self.keep_those_in(namespace, &mut candidates);
                }
                let is_same = |a: &Party, b: &Party| a.name == b.name && a.own_namespace == b.own_namespace;
                if let Some(found) = self.choose(candidates, is_same)? {
                    entries.insert("name".into(), found.name.clone().into());
                    if !found.own_namespace.is_empty() {
                        entries.insert("namespace".into(), found.own_namespace.clone().into());
                    }
                }
            }
            Value::String(name) => {
                if let Some(found) = self.choose(self.candidates(kind, name), |a, b| a.name == b.name)? {
                    name.clone_from(&found.name);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn candidates(&self, kind: &str, name: &str) -> Vec<&Party> {
        let all = self.index.renamed.get(&(kind.to_owned(), name.to_owned())).into_iter().flatten();
        let is_bound = |it: &Party| kind == "ServiceAccount" && self.account_namespaces.contains(&it.own_namespace);
        all.filter(|it| self.sees_into(&it.namespace) || is_bound(it)).collect()
    }

    fn sees_into(&self, namespace: &str) -> bool {
        self.party.namespace == NO_NAMESPACE || namespace == NO_NAMESPACE || namespace == self.party.namespace
    }

    /// A namespace means the one that an object began in, if any object in sight began there.
    fn keep_those_in(&self, namespace: &str, candidates: &mut Vec<&Party>) {
        let mut now_in = self.index.moves.get(namespace).into_iter().flatten();
        if now_in.any(|now| self.sees_into(now) || self.account_namespaces.contains(now)) {
            candidates.retain(|candidate| candidate.first_namespace == namespace);
        } else {
            candidates.retain(|candidate| candidate.namespace == namespace);
        }
    }

    /// Of several, the one that came through the same folders as the referrer is meant, as their affixes tell.
    fn choose<'a>(
        &self,
        mut candidates: Vec<&'a Party>,
        is_same: fn(&Party, &Party) -> bool,
    ) -> Result<Option<&'a Party>, String> {
        let own = &self.party;
        if candidates.len() > 1 {
            let may_agree = |a: &[String], b: &[String]| a.is_empty() || b.is_empty() || end_alike(a, b);
            candidates.retain(|it| may_agree(&it.prefixes, &own.prefixes) && may_agree(&it.suffixes, &own.suffixes));
        }
        if candidates.len() > 1 {
            candidates.retain(|it| end_alike(&it.prefixes, &own.prefixes) && end_alike(&it.suffixes, &own.suffixes));
        }
        match candidates.as_slice() {
            [first, others @ ..] if others.iter().any(|other| !is_same(first, other)) => {
                Err(format!("a name may mean {} or another object; rename one of them", first.name))
            }
            all => Ok(all.first().copied()),
        }
    }
}

fn end_alike(a: &[String], b: &[String]) -> bool {
    a.is_empty() == b.is_empty() && (a.ends_with(b) || b.ends_with(a))
}

impl Party {
    fn of(resource: &Resource) -> Self {
        let now = resource.name();
        Self {
            name: now.name,
            own_namespace: resource.object().namespace().to_owned(),
            namespace: now.namespace,
            first_namespace: resource.first_name().namespace,
            prefixes: resource.prefixes.clone(),
            suffixes: resource.suffixes.clone(),
        }
    }
}
