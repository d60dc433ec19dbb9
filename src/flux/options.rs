//! The options of `flux install`, and how to read them back from objects.

use std::collections::BTreeSet;

use super::{Version, names, pod};
use crate::manifest::{Object, array, kinds};

#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub namespace: String,
    pub version: Version,
    pub components: BTreeSet<String>,
    pub registry: String,
    pub image_pull_secret: Option<String>,
    pub cluster_domain: String,
    pub log_level: String,
    pub network_policy: bool,
    pub toleration_keys: Vec<String>,
    pub watch_all_namespaces: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            namespace: names::DEFAULT_NAMESPACE.into(),
            version: Version::DEFAULT,
            components: names::DEFAULT_COMPONENTS.map(String::from).into(),
            registry: "ghcr.io/fluxcd".into(),
            image_pull_secret: None,
            cluster_domain: "cluster.local".into(),
            log_level: "info".into(),
            network_policy: true,
            toleration_keys: Vec::new(),
            watch_all_namespaces: true,
        }
    }
}

impl Options {
    /// The options that made these objects, rendered or live, and their version if they are labelled with one.
    /// Nothing if there is no controller among them.
    pub fn infer<'a>(objects: impl IntoIterator<Item = &'a Object> + Clone) -> Option<(Self, Option<Version>)> {
        let deployments = objects.clone().into_iter().filter(|object| object.is(kinds::DEPLOYMENT));
        let controllers: Vec<_> = deployments.filter(|it| names::component_of(it).is_some()).collect();
        let first = *controllers.iter().min_by_key(|it| it.name() != names::SOURCE)?;
        let flag = |name| controllers.iter().find_map(|it| pod::flag(it, name).filter(|value| !value.is_empty()));
        let address = flag("storage-adv-addr").or(flag("events-addr"));
        let domain = address.and_then(|address| address.split_once(".svc."));
        let version = Version::of(first);
        let (spec, defaults) = (pod::spec(first), Self::default());
        let options = Self {
            namespace: first.namespace().to_owned(),
            version: version.clone().unwrap_or(defaults.version),
            components: controllers.iter().filter_map(|it| names::component_of(it)).map(String::from).collect(),
            registry: usual_registry(&controllers).map_or(defaults.registry, String::from),
            image_pull_secret: spec["imagePullSecrets"][0]["name"].as_str().map(String::from),
            cluster_domain: domain.map_or(defaults.cluster_domain, |it| it.1.trim_end_matches(['.', '/']).into()),
            log_level: pod::flag(first, "log-level").map_or(defaults.log_level, String::from),
            network_policy: objects.into_iter().any(|object| object.kind() == "NetworkPolicy"),
            toleration_keys: (array(&spec["tolerations"]).iter())
                .filter(|it| it["operator"] == "Exists" && it["effect"].is_null())
                .filter_map(|it| it["key"].as_str().map(String::from))
                .collect(),
            watch_all_namespaces: pod::flag(first, "watch-all-namespaces") != Some("false"),
        };
        Some((options, version))
    }

    pub fn has(&self, component: &str) -> bool {
        self.components.contains(component)
    }
}

/// One controller may run a fix from elsewhere, and the others must not follow it there.
fn usual_registry<'a>(controllers: &[&'a Object]) -> Option<&'a str> {
    let all: Vec<_> = controllers.iter().filter_map(|it| Some(pod::image(it).rsplit_once('/')?.0)).collect();
    all.iter().copied().max_by_key(|registry| all.iter().filter(|other| *other == registry).count())
}
