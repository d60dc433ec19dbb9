//! One look at the health of Flux's controllers and objects. It never waits.

mod cause;

use std::collections::{BTreeMap, BTreeSet};

use futures::{TryStreamExt, try_join};

use crate::{
    cluster::{Cluster, Error, Query, Resource, concurrently, resource::CRDS},
    flux::{Version, controller_of, names, revision, routine},
    manifest::{
        Id, Object,
        health::{self, Health},
    },
    operation::controllers,
};

pub struct Status {
    /// These are the controllers' Deployments, and the objects that were asked for.
    pub objects: BTreeMap<Id, Standing>,
    /// It is that of the oldest controller, since an upgrade has not ended before that one has the new release.
    pub version: Option<Version>,
    pub has_controllers: bool,
}

pub struct Standing {
    /// There is none if the object is ready.
    pub problem: Option<String>,
    pub is_suspended: bool,
    pub revision: Option<String>,
}

/// `query` selects among Flux's objects. The controllers always count, since no status is current without them.
pub async fn read(cluster: &Cluster, query: Query) -> Result<Status, Error> {
    let crds = cluster.list(&CRDS, Query::default().labelled(names::PART_OF_FLUX).whole_objects());
    let (controllers, crds) = try_join!(controllers(cluster), crds)?;
    let crds = crds.iter().filter(|crd| names::is_flux_crd(&crd.id()));
    let resources: Vec<_> = crds.map(Resource::of_crd).collect();
    let mut lists = Vec::new();
    for resource in &resources {
        let objects = cluster.stream(resource, query.clone().whole_objects());
        lists.push(objects.map_ok(|object| (object.id(), standing(&object))).try_collect::<Vec<_>>());
    }
    let mut objects: BTreeMap<_, _> = concurrently(lists).await?.into_iter().flatten().collect();
    // An object keeps its last status for ever once its controller is gone.
    let running: BTreeSet<_> = controllers.iter().filter_map(controller_of).collect();
    for (id, standing) in &mut objects {
        if let Some(missing) = names::reconciler_of(id).filter(|component| !running.contains(component)) {
            standing.problem = Some(format!("{missing} is not installed"));
        }
    }
    objects.extend(controllers.iter().map(|it| (it.id(), standing_of_controller(it))));
    let version = controllers.iter().filter_map(Version::of).min();
    Ok(Status { objects, version, has_controllers: !controllers.is_empty() })
}

fn standing(object: &Object) -> Standing {
    Standing {
        problem: match routine::despite_routine_run(object, None) {
            Health::Ready => None,
            Health::Waiting(why) | Health::Failed(why) => Some(cause::fit_for_state(object, &why)),
        },
        is_suspended: health::is_suspended(object),
        revision: revision::reached(object).into_iter().next(),
    }
}

/// Kubernetes calls a Deployment with no replicas available, but such a controller does nothing.
fn standing_of_controller(deployment: &Object) -> Standing {
    if deployment["spec"]["replicas"] == 0 {
        return Standing { problem: Some("it has no replicas".into()), is_suspended: true, revision: None };
    }
    standing(deployment)
}
