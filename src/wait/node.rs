//! All that a gate needs of one object, so that thousands take little memory.

use std::collections::BTreeMap;

use crate::{
    flux::{
        deployed,
        inputs::{self, Input},
        names, revision,
    },
    manifest::{Id, Object, array, health::Health, text},
};

pub(super) type Nodes = BTreeMap<Id, Node>;

pub(super) struct Node {
    health: Health,
    pub inputs: Vec<Input>,
    pub revisions: Vec<String>,
    /// These are the Kustomizations and HelmReleases in its inventory.
    pub children: Vec<Id>,
    /// Helm keeps no inventory in older releases, so what it installs is known by its labels.
    pub installed_by: Option<Id>,
    /// A source has this to give.
    pub artifact: Option<Artifact>,
    /// For a HelmChart this is a revision of its source, and for an ArtifactGenerator a digest of all its sources.
    pub built_from: String,
    /// An ArtifactGenerator has made the artifacts with these digests.
    pub outputs: Vec<String>,
}

pub(super) struct Artifact {
    pub revision: String,
    pub digest: String,
    pub url: String,
}

impl Node {
    pub(super) fn new(object: &Object, health: Health) -> Self {
        let (status, artifact) = (&object["status"], &object["status"]["artifact"]);
        let inventory = deployed::inventory(object).into_iter().map(|reference| reference.id);
        let is_deployer = names::deploys_workloads(&object.id());
        let built_from = status["observedSourcesDigest"].as_str().or(status["observedSourceArtifactRevision"].as_str());
        Self {
            health,
            inputs: inputs::of(object),
            revisions: revision::reached(object),
            children: inventory.filter(names::deploys_workloads).collect(),
            installed_by: if is_deployer { names::deployer_of(object, names::HELM_RELEASE) } else { None },
            artifact: artifact.is_object().then(|| Artifact {
                revision: text(&artifact["revision"]).to_owned(),
                digest: text(&artifact["digest"]).to_owned(),
                url: text(&artifact["url"]).to_owned(),
            }),
            built_from: built_from.unwrap_or_default().to_owned(),
            outputs: array(&status["inventory"]).iter().map(|output| text(&output["digest"]).to_owned()).collect(),
        }
    }

    /// Gives the one source of a Kustomization, a HelmRelease, a HelmChart or an ExternalArtifact.
    pub(super) fn source(&self) -> Option<&Id> {
        self.inputs.first().map(|input| &input.source.id)
    }

    pub(super) fn unready(&self) -> Option<String> {
        match &self.health {
            Health::Ready => None,
            Health::Waiting(why) | Health::Failed(why) => Some(why.clone()),
        }
    }
}
