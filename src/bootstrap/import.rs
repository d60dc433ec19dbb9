//! Making a record of an installation that is already on the cluster, healthy or not. It writes nothing.

use super::{
    Record, Standing, adopt, marks,
    record::{Entry, Seen},
    survey,
    teardown::SUPPORT,
};
use crate::{
    cluster::resource::{DEPLOYMENTS, NAMESPACES},
    flux::{self, Options, Version, names},
    manifest::{Object, Role},
    operation::{Error, Operation},
};

/// What the installation seems to have been made from.
pub struct Imported {
    /// Nothing if no controller is left.
    pub options: Option<Options>,
    pub version: Option<Version>,
}

/// Nothing if there is no trace of Flux in the record's namespace.
pub async fn import(op: &Operation, record: &mut Record) -> Result<Option<Imported>, Error> {
    let (cluster, namespace) = (&*op.cluster, record.namespace.clone());
    let controllers = survey::whole(cluster, &DEPLOYMENTS, &survey::controllers(cluster, &namespace).await?).await?;
    adopt::refuse_operator(op, &controllers).await?;
    let mut objects = controllers.clone();
    for resource in SUPPORT {
        objects.extend(survey::labelled(cluster, resource, &namespace).await?);
    }
    let crds = survey::crds(cluster).await?;
    let is_stuck = cluster.get_metadata(&NAMESPACES.named("", &namespace)).await?.is_some_and(|it| it.is_terminating());
    if objects.is_empty() && !crds.iter().any(|crd| is_stuck || crd.label(names::INSTANCE) == Some(&namespace)) {
        return Ok(None);
    }
    let (options, version) = Options::infer(&objects).unzip();
    let version = version.flatten().or_else(|| crds.iter().find_map(names::version_of));
    // A CRD whose controller is not installed is left out, or the first apply would prune it.
    let is_served =
        |crd: &Object| options.as_ref().is_none_or(|it| crd.label(names::COMPONENT).is_some_and(|name| it.has(name)));
    objects.extend(crds.into_iter().filter(is_served));

    record.cluster = cluster.identity().await?.to_owned();
    record.standing = Standing::Found;
    if let Some(owner) = objects.iter().find_map(|object| object.annotation(marks::OWNER)) {
        record.owner = owner.to_owned();
    }
    for object in &objects {
        let mut entry = Entry::unapplied(object.reference(), Role::Flux, Seen::Drifted);
        entry.image = survey::is_controller(&entry).then(|| flux::image(object).to_owned());
        record.put(entry);
    }
    Ok(Some(Imported { options, version }))
}
