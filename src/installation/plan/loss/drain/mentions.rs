//! The objects that a spec refers to, such as a class, a provider's settings or a Secret with credentials. Each kind has
//! fields of its own for that, so they are known only by how their names end.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::tree::Tree;
use crate::{
    flux::names,
    manifest::{Id, array, kinds},
};

const ENDINGS: [&str; 5] = ["name", "namespace", "ref", "secret", "class"];

/// This has each object that can be referred to, by its name.
pub(super) struct Mentions<'a>(HashMap<&'a str, Vec<&'a Id>>);

impl<'a> Mentions<'a> {
    pub(super) fn new(tree: &Tree<'a>) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for id in tree.objects.keys() {
            let is_setting = [kinds::SECRET, kinds::CONFIG_MAP, kinds::SERVICE_ACCOUNT].iter().any(|it| id.is(*it));
            if is_setting || id.kind.ends_with("Class") || (!kinds::is_built_in(id) && !names::is_flux_group(&id.group))
            {
                by_name.entry(id.name.as_str()).or_default().push(id);
            }
        }
        Self(by_name)
    }

    /// An object counts if it is in the same namespace, in none, or in one that the spec names too.
    pub(super) fn by(&self, id: &Id, spec: &Value) -> Vec<&'a Id> {
        let mut names = BTreeSet::from(["", id.namespace.as_str()]);
        let mut mentioned = BTreeSet::new();
        add_names(spec, &mut mentioned);
        names.extend(&mentioned);
        let candidates = mentioned.iter().filter_map(|name| self.0.get(name)).flatten().copied();
        candidates.filter(|it| *it != id && names.contains(it.namespace.as_str())).collect()
    }
}

fn add_names<'v>(value: &'v Value, found: &mut BTreeSet<&'v str>) {
    array(value).iter().for_each(|item| add_names(item, found));
    for (key, inner) in value.as_object().into_iter().flatten() {
        match inner.as_str() {
            Some(name) if ENDINGS.iter().any(|ending| key.to_lowercase().ends_with(ending)) => drop(found.insert(name)),
            _ => add_names(inner, found),
        }
    }
}
