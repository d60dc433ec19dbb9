//! Making a record of an installation that is already on the cluster, healthy or not. It writes nothing.

use super::{
    Record, Standing, adopt, marks,
    record::{Entry, Seen},
    survey,
};
use crate::{
    cluster::{
        Address, Query,
        resource::{DEPLOYMENTS, NAMESPACES},
    },
    flux::{self, Options, Version, names},
    manifest::{Object, Reference, Role},
    operation::{Error, Operation},
};

/// What the installation seems to have been made from.
pub struct Imported {
    /// Nothing if no controller is left.
    pub options: Option<Options>,
    pub version: Option<Version>,
    /// The source, and the root Kustomization.
    pub sync: Option<(Object, Object)>,
}

/// Nothing if there is no trace of Flux in the record's namespace.
pub async fn import(op: &Operation, record: &mut Record) -> Result<Option<Imported>, Error> {
    let (cluster, namespace) = (&*op.cluster, record.namespace.clone());
    let controllers = survey::whole(cluster, &DEPLOYMENTS, &survey::controllers(cluster, &namespace).await?).await?;
    adopt::refuse_operator(op, &controllers).await?;
    let mut objects = controllers.clone();
    for resource in survey::SUPPORT {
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
    record.former_owner = objects.iter().find_map(|object| object.annotation(marks::OWNER)).map(String::from);
    for object in &objects {
        let mut entry = Entry::unapplied(object.reference(), Role::Flux, Seen::Drifted);
        entry.image = survey::is_controller(&entry).then(|| flux::image(object).to_owned());
        record.put(entry);
    }
    let sync = find_sync(op, &namespace, &controllers).await?;
    // A source of another name may serve others too, so the sync gets one of its own and that one is left alone.
    for object in sync.iter().flat_map(|(source, root)| {
        [source, root].into_iter().filter(|it| it.name() == root.name() && it.namespace() == namespace)
    }) {
        record.put(Entry::unapplied(object.reference(), Role::Sync, Seen::Drifted));
    }
    Ok(Some(Imported { options, version, sync }))
}

/// The root is the Kustomization that applies the controllers, or one that we made, or else the namespace's namesake.
async fn find_sync(op: &Operation, namespace: &str, controllers: &[Object]) -> Result<Option<(Object, Object)>, Error> {
    let any = Reference::new("kustomize.toolkit.fluxcd.io/v1", names::KUSTOMIZATION.1, namespace, "");
    let Some(Address { resource, .. }) = op.cluster.locate(&any, namespace).await? else { return Ok(None) };
    let all = op.cluster.list(&resource, Query::within(namespace)).await?;
    let parent = controllers.iter().find_map(names::kustomization_of).map(|reference| reference.id);
    let root = (all.iter().find(|it| Some(it.id()) == parent))
        .or(all
            .iter()
            .find(|it| it.annotation(marks::OWNER).is_some() && it.annotation(names::NEVER_APPLY.0).is_some()))
        .or(all.iter().find(|it| it.name() == namespace));
    let Some(root) = survey::whole(&op.cluster, &resource, root.map_or(&[], std::slice::from_ref)).await?.pop() else {
        return Ok(None);
    };
    Ok(survey::source_of(&op.cluster, &root).await?.map(|(_, source)| (source, root)))
}
