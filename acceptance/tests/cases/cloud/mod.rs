//! Drains of a cluster whose operators order from a stand-in cloud. The cloud's referee judges each.

mod layouts;
mod scenarios;

use std::time::{Duration, Instant};

use acceptance::{
    Cluster, Outcome,
    cloud::{RunningCloud, parts},
    eventually,
    fixtures::{helm_release, kustomization, namespace},
    key_of,
};
use serde_json::{Value, json};

use crate::{Generated, gitops::GitOps};

const DRAIN: &str = "on_destroy = \"drain\"\n";
const HOME: &str = "flux-system";
const TIME_TO_RELEASE: Duration = Duration::from_secs(3);
/// The controllers of a cluster have all acted once its operators have had nothing to do for this long.
const QUIET: Duration = Duration::from_secs(2);

struct Site {
    // It is dropped first, since it uses the cluster.
    cloud: RunningCloud,
    gitops: GitOps,
}

pub fn generated() -> Vec<Generated> {
    scenarios::cases().into_iter().chain(layouts::cases()).collect()
}

impl Site {
    fn start(has_real_controllers: bool) -> Self {
        let gitops = GitOps::on(Cluster::with_volumes(), has_real_controllers);
        Self { cloud: RunningCloud::start(&gitops.cluster.api, TIME_TO_RELEASE), gitops }
    }

    /// Commits each folder with a deployer in the root's, installs Flux, and waits until the cloud charges for `billed`.
    /// With `is_ordered`, each deployer depends on the first.
    fn deploy(&self, folders: &[(&str, Vec<Value>)], is_ordered: bool, more: &str, billed: &[&str]) {
        let mut root = Vec::new();
        for (folder, objects) in folders {
            self.gitops.commit(folder, objects.clone());
            let mut deployer = declare(folder);
            if is_ordered && !root.is_empty() {
                deployer["spec"]["dependsOn"] = json!([{ "name": folders[0].0 }]);
            }
            root.push(deployer);
        }
        self.gitops.commit("apps", root.clone());
        self.gitops.configure(&format!("{DRAIN}{more}")).apply();
        let keys: Vec<_> = root.iter().map(key_of).collect();
        self.gitops.wait_until_deployed(&keys.iter().map(String::as_str).collect::<Vec<_>>());
        eventually("the cloud charges for all", || self.cloud.billed() == billed);
        self.settle();
    }

    fn settle(&self) {
        let mut since = Instant::now();
        eventually("the operators have nothing to do", || {
            since = if self.cloud.is_busy() { Instant::now() } else { since };
            since.elapsed() > QUIET
        });
    }

    /// Destroys, and holds the result to the referee. Only `staying` may go on costing money, and it must.
    #[track_caller]
    fn drain(&self, staying: &[&str]) -> Outcome {
        let outcome = self.gitops.workspace.destroy();
        self.cloud.judge(&outcome, |_| true);
        assert_eq!(self.cloud.billed(), staying);
        self.gitops.cluster.assert_no_flux();
        outcome
    }
}

/// Gives the deployer of a folder, which is a HelmRelease if that is a chart.
fn declare(folder: &str) -> Value {
    match folder.strip_suffix("-chart") {
        Some(name) => helm_release(HOME, name),
        None => kustomization(HOME, folder, json!({ "retryInterval": "2s" })),
    }
}

/// Gives these operators with their CRDs and their Namespace.
fn operators(names: &[&str]) -> Vec<Value> {
    let each = names.iter().flat_map(|name| [parts::crds(name), parts::operator(name)]).flatten();
    [namespace(parts::OPERATORS)].into_iter().chain(each).collect()
}
