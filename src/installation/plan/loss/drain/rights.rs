//! Who may update an object. Nothing names the controller behind a finalizer, but only one who may do that can remove it.

use std::{cell::RefCell, collections::HashMap};

use serde_json::Value;

use super::{
    tree::Tree,
    workloads::{Workload, selects},
};
use crate::{
    cluster::{Live, Resource},
    manifest::{Id, array, kinds, text},
};

pub(super) struct Rights<'a, 't> {
    tree: &'t Tree<'a>,
    /// These are the bindings of each user and group. An account is there as the user that it signs in as.
    bindings: HashMap<String, Vec<&'a Id>>,
    /// These workloads have their rights through each binding.
    holders: HashMap<&'a Id, Vec<&'a Id>>,
    /// These are the grants to update each resource that has been asked about, by the namespace in which they hold.
    grants: RefCell<HashMap<String, HashMap<&'a str, Vec<Grant<'a>>>>>,
    /// Some roles cannot be listed, so one that is missing may allow anything.
    has_unread_roles: bool,
}

struct Grant<'a> {
    binding: &'a Id,
    /// If there are any, the grant is only for the objects with these names.
    names: &'a [Value],
    is_specific: bool,
}

#[derive(Default)]
pub(super) struct Updaters<'a> {
    /// A role of each of these workloads names the object's API group.
    pub specific: Vec<&'a Id>,
    /// These may update it only because they may update every group.
    pub general: Vec<&'a Id>,
    /// Someone has a role that names the group, if only a user or a controller outside the cluster.
    pub is_anyone_specific: bool,
}

impl<'a, 't> Rights<'a, 't> {
    pub(super) fn new<'w>(
        tree: &'t Tree<'a>,
        workloads: impl Iterator<Item = &'w Workload<'a>>,
        unreadable: &[Resource],
    ) -> Self
    where
        'a: 'w,
    {
        let has_unread_roles = unreadable.iter().any(|it| it.kind.ends_with("Role"));
        let (bindings, holders, grants) = Default::default();
        let mut rights = Self { tree, bindings, holders, grants, has_unread_roles };
        for id in all_bindings(tree) {
            for subject in array(&tree.live(id)["subjects"]) {
                let (name, namespace) =
                    (text(&subject["name"]), subject["namespace"].as_str().unwrap_or(&id.namespace));
                let name = if subject["kind"] == "ServiceAccount" { user(namespace, name) } else { name.to_owned() };
                rights.bindings.entry(name).or_default().push(id);
            }
        }
        for workload in workloads {
            for binding in rights.bindings_of(&workload.account()) {
                rights.holders.entry(binding).or_default().push(workload.id);
            }
        }
        rights
    }

    /// Gives an account with its bindings and their roles.
    pub(super) fn of_account(&self, account: &Id) -> Vec<&'a Id> {
        let bindings = self.bindings_of(account);
        let roles: Vec<_> = bindings.iter().filter_map(|binding| self.role_of(binding)).collect();
        let parts: Vec<_> = roles.iter().flat_map(|role| self.aggregated_into(role)).collect();
        self.tree.find(account).into_iter().chain(bindings).chain(roles).chain(parts).collect()
    }

    pub(super) fn updaters(&self, live: &Live) -> Updaters<'a> {
        let mut known = self.grants.borrow_mut();
        let grants = known.entry(live.resource.to_string()).or_insert_with(|| self.grants_to_update(&live.resource));
        let here = grants.get(live.namespace()).filter(|_| !live.namespace().is_empty());
        let mut updaters = Updaters::default();
        for grant in grants.get("").into_iter().chain(here).flatten() {
            if grant.names.is_empty() || grant.names.iter().any(|name| name == live.name()) {
                updaters.is_anyone_specific |= grant.is_specific;
                let list = if grant.is_specific { &mut updaters.specific } else { &mut updaters.general };
                list.extend(self.holders.get(grant.binding).into_iter().flatten());
            }
        }
        updaters
    }

    fn grants_to_update(&self, resource: &Resource) -> HashMap<&'a str, Vec<Grant<'a>>> {
        let mut grants = HashMap::<_, Vec<_>>::new();
        // Kubernetes' own controllers of load balancers set their finalizer through the status.
        let resources = ["*", &resource.plural, &format!("{}/status", resource.plural)];
        for binding in all_bindings(self.tree) {
            let here = grants.entry(binding.namespace.as_str()).or_default();
            let Some(role) = self.role_of(binding) else {
                here.extend(self.has_unread_roles.then_some(Grant { binding, names: &[], is_specific: false }));
                continue;
            };
            for rule in array(&self.tree.live(role)["rules"]) {
                let has = |field: &str, any: &[&str]| array(&rule[field]).iter().any(|it| any.contains(&text(it)));
                let is_specific = has("apiGroups", &[resource.group()]);
                let is_covered = (is_specific || has("apiGroups", &["*"])) && has("resources", &resources);
                if is_covered && has("verbs", &["*", "update", "patch"]) {
                    here.push(Grant { binding, names: array(&rule["resourceNames"]), is_specific });
                }
            }
        }
        grants
    }

    fn bindings_of(&self, Id { namespace, name, .. }: &Id) -> Vec<&'a Id> {
        let groups = ["system:serviceaccounts".to_owned(), format!("system:serviceaccounts:{namespace}")];
        let subjects = groups.into_iter().chain([user(namespace, name)]);
        subjects.filter_map(|subject| self.bindings.get(&subject)).flatten().copied().collect()
    }

    fn role_of(&self, binding: &Id) -> Option<&'a Id> {
        let role = &self.tree.live(binding)["roleRef"];
        let (kind, namespace) =
            if role["kind"] == "Role" { (kinds::ROLE, binding.namespace.as_str()) } else { (kinds::CLUSTER_ROLE, "") };
        self.tree.named(kind, namespace, text(&role["name"]))
    }

    /// Gives the roles from which a role has its rules. Nearly every chart adds to `view` and `edit`, so those have none.
    fn aggregated_into(&self, role: &Id) -> Vec<&'a Id> {
        let role = self.tree.live(role);
        let selectors = array(&role["aggregationRule"]["clusterRoleSelectors"]);
        if selectors.is_empty() || role.label("kubernetes.io/bootstrapping").is_some() {
            return Vec::new();
        }
        let is_part = |id: &&Id| selectors.iter().any(|selector| selects(selector, self.tree.live(id)));
        self.tree.of_kind(kinds::CLUSTER_ROLE).filter(is_part).collect()
    }
}

fn all_bindings<'a>(tree: &Tree<'a>) -> impl Iterator<Item = &'a Id> + use<'a> {
    tree.of_kind(kinds::CLUSTER_BINDING).chain(tree.of_kind(kinds::ROLE_BINDING))
}

fn user(namespace: &str, account: &str) -> String {
    format!("system:serviceaccount:{namespace}:{account}")
}
