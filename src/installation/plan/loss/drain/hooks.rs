//! The webhooks and APIServices, through which the API server calls a workload. A deletion fails while that is down.

use serde_json::Value;

use super::{tree::Tree, workloads::Workloads};
use crate::{
    cluster::Live,
    manifest::{Id, array, kinds, text},
};

pub(super) struct Hook<'a> {
    pub id: &'a Id,
    live: &'a Live,
    /// These are its Services, and the workloads behind them.
    pub servers: Vec<&'a Id>,
}

pub(super) fn all<'a>(tree: &Tree<'a>, workloads: &Workloads<'a>) -> Vec<Hook<'a>> {
    let mut hooks = Vec::new();
    for id in kinds::HOOKS.into_iter().flat_map(|kind| tree.of_kind(kind)) {
        let (live, mut servers) = (tree.live(id), Vec::new());
        let of_webhooks = array(&live["webhooks"]).iter().map(|webhook| &webhook["clientConfig"]["service"]);
        for named in of_webhooks.chain([&live["spec"]["service"]]) {
            let service = tree.named(kinds::SERVICE, text(&named["namespace"]), text(&named["name"]));
            if let Some(service) = service.filter(|it| !servers.contains(it)) {
                servers.push(service);
                servers.extend(workloads.behind(tree.live(service)));
            }
        }
        hooks.extend((!servers.is_empty()).then_some(Hook { id, live, servers }));
    }
    hooks
}

impl Hook<'_> {
    /// Whether the API server refuses requests while the servers are down.
    pub(super) fn fails_closed(&self) -> bool {
        let webhooks = array(&self.live["webhooks"]);
        webhooks.is_empty() || webhooks.iter().any(|webhook| webhook["failurePolicy"] != "Ignore")
    }

    /// Whether one of these operations on the object may go through it. Its selectors are not looked at.
    pub(super) fn sees(&self, operations: &[&str], object: &Live) -> bool {
        let (group, plural) = (object.resource.group(), &*object.resource.plural);
        let covers = |rule: &Value| {
            let has =
                |field: &str, any: &[&str]| array(&rule[field]).iter().any(|it| it == "*" || any.contains(&text(it)));
            has("operations", operations) && has("apiGroups", &[group]) && has("resources", &[plural, "*/*"])
        };
        self.live["spec"]["group"] == group
            || array(&self.live["webhooks"]).iter().flat_map(|webhook| array(&webhook["rules"])).any(covers)
    }
}
