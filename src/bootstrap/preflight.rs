//! Everything that can refuse an install before its first write.

use super::{
    Desired, Record, Standing, adopt,
    found::{Found, Place},
    marks::{self, Claim},
    secrets, survey, upgrade,
};
use crate::{
    cluster::{self, Address, Resource, concurrently, resource::NAMESPACES},
    flux::names,
    manifest::{Document, Object, Role, kinds},
    operation::{Error, Operation, holding},
    words::bullets,
};

pub(super) async fn check(op: &Operation, desired: &Desired, record: &Record, is_create: bool) -> Result<Found, Error> {
    let (cluster, namespace) = (&*op.cluster, &desired.namespace);
    let survey = async {
        let found = futures::try_join!(
            survey::controllers(cluster, namespace),
            survey::crds(cluster),
            survey::neighbours(cluster, namespace)
        );
        Ok(found?)
    };
    let ((controllers, crds, neighbours), missing_namespaces, places) = futures::try_join!(
        survey,
        missing_namespaces(op, desired),
        concurrently(desired.objects.documents().map(|document| place(op, desired, document))),
    )?;
    adopt::refuse_operator(op, &controllers).await?;
    check_claim(op, marks::claim(&controllers, record), desired, is_create)?;
    let mut took_over = false;
    for (document, place) in desired.objects.documents().zip(&places) {
        if let Some((_, live)) = &place.live {
            check_ownership(document, live, desired, record)?;
            took_over |= document.role != Role::Flux;
        }
    }
    let found = Found {
        had_flux: !controllers.is_empty() || (!crds.is_empty() && neighbours.is_empty()) || took_over,
        missing_namespaces,
        neighbours: neighbours.into_keys().collect(),
        places: desired.objects.objects().map(Object::id).zip(places).collect(),
    };
    check_pruned_crds(desired, record)?;
    // An update is warned of this in its plan. A create's plan cannot see the cluster.
    if is_create && let Some([from, to]) = survey::root_move(cluster, desired).await? {
        let detail = format!(
            "It syncs {from}, and would delete whatever {to} lacks. Nothing was changed. Take it over as it is, and \
             move it in a later apply."
        );
        return Err(Error::refusal("The root Kustomization syncs another place", detail));
    }
    secrets::check_needed(op, desired).await?;
    upgrade::check(op, &found.changing_crds(desired, record)).await?;
    let undeclared =
        bullets(controllers.iter().map(Object::id).filter(|id| is_create && desired.objects.get(id).is_none()));
    if !undeclared.is_empty() {
        op.warn(
            "Some controllers are not in this configuration",
            format!(
                "{undeclared}\n\nThey run on as they are until a destroy. Add them to components_extra, or delete them."
            ),
        );
    }
    Ok(found)
}

/// Deleting such a CRD under its running controller would delete every workload.
pub(super) fn check_pruned_crds(desired: &Desired, record: &Record) -> Result<(), Error> {
    for (crd, component) in [
        ("kustomizations.kustomize.toolkit.fluxcd.io", names::KUSTOMIZE),
        ("helmreleases.helm.toolkit.fluxcd.io", names::HELM),
    ] {
        if desired.runs(component) && desired.dropped(record).iter().any(|entry| entry.id().name == crd) {
            let detail =
                format!("The CRD {crd} is gone from the manifests, but {component} is not. Keep both, or drop both.");
            return Err(Error::refusal("This would delete Flux's workloads", detail));
        }
    }
    Ok(())
}

async fn missing_namespaces(op: &Operation, desired: &Desired) -> Result<Vec<String>, Error> {
    let mut needed = desired.objects.namespaces();
    needed.insert(&desired.namespace);
    let addresses: Vec<_> = needed.into_iter().map(|name| NAMESPACES.named("", name)).collect();
    let found = concurrently(addresses.iter().map(|address| op.cluster.get(address))).await?;
    let mut missing = Vec::new();
    for (Address { name, .. }, live) in addresses.into_iter().zip(found) {
        match live {
            Some(live) if live.is_terminating() => {
                let detail = format!(
                    "Nothing can be created in it until it is gone: {}.\n\nIf Flux's finalizers hold it, import \
                     {name:?} as a flux_bootstrap and destroy that. Otherwise clear what is named above. Then apply again.",
                    holding(&live)
                );
                return Err(Error::refusal(format!("Namespace {name} is Terminating"), detail));
            }
            Some(_) => {}
            None if desired.create_namespace => missing.push(name),
            None => {
                let detail = "create_namespace is false. Create the namespace first, or set it to true.";
                return Err(Error::refusal(format!("Namespace {name} does not exist"), detail));
            }
        }
    }
    Ok(missing)
}

async fn place(op: &Operation, desired: &Desired, document: &Document) -> Result<Place, Error> {
    let reference = document.object.reference();
    let resource = match desired.objects.crd_for(&reference.id) {
        Some(crd) => crd.serves(&reference.version).then(|| Resource::defined_by(crd, &reference.version)),
        None => op.cluster.discover(&reference.api_version(), &reference.id.kind).await?,
    };
    let Some(resource) = resource else {
        let error = cluster::Error::NotServed { api_version: reference.api_version(), kind: reference.id.kind };
        return Err(Error::refusal("Unknown kind", format!("{}: {error}", document.origin)));
    };
    let namespace = if reference.id.namespace.is_empty() { &desired.namespace } else { &reference.id.namespace };
    // Before an upgrade the object may be served only in an older version.
    let live = survey::find(&op.cluster, &reference, namespace).await?;
    Ok(Place { address: resource.named(namespace, &reference.id.name), live })
}

fn check_claim(op: &Operation, claim: Claim, desired: &Desired, is_create: bool) -> Result<(), Error> {
    let namespace = &desired.namespace;
    match claim {
        Claim::Nobody | Claim::Ours => Ok(()),
        Claim::OtherResource if is_create || desired.adopt => {
            let detail = format!(
                "This provider had already installed Flux in {namespace}, under a state that was lost or a resource \
                 that is being replaced. This resource carries on with it, and destroying the other leaves it alone."
            );
            op.warn("Carrying on with an existing installation", detail);
            Ok(())
        }
        Claim::OtherTool if desired.adopt => Ok(()),
        Claim::OtherResource => Err(Error::refusal(
            "Another resource has taken this installation over",
            format!("To leave Flux in {namespace} to it, remove this resource. To take it back, set adopt = true."),
        )),
        Claim::OtherTool => Err(Error::refusal(
            format!("Flux is already installed in {namespace}"),
            format!(
                "Another tool installed it, and nothing was changed. To take it over, set adopt = true, or import \
                 {namespace:?} to see the differences in a plan first."
            ),
        )),
    }
}

/// We delete what we apply, so an object that something else made is not ours to apply over unasked.
fn check_ownership(document: &Document, live: &Object, desired: &Desired, record: &Record) -> Result<(), Error> {
    let id = document.object.id();
    let (summary, source) = (format!("{id} already exists"), &document.origin);
    match () {
        () if marks::is_of_installation(live, record) => Ok(()),
        // Inherited with another provider's state.
        () if record.standing == Standing::Found && record.credentials().any(|it| *it == id) => Ok(()),
        () if id.is(kinds::SECRET) => Err(Error::refusal(
            summary,
            format!(
                "{source} would overwrite a Secret that something else made, which this provider never does. \
                 Use it as it is (see sync.existing_secret), choose another name, or delete it first."
            ),
        )),
        () if desired.adopt || names::is_flux_crd(&id) || record.entry(&id).is_some() => Ok(()),
        // Flux's own names, such as the quota that `flux uninstall` leaves or an account made ahead for a cloud role.
        () if document.role == Role::Flux
            && (!id.is(kinds::DEPLOYMENT) || live.label(names::PART_OF) == Some("flux")) =>
        {
            Ok(())
        }
        () => Err(Error::refusal(
            summary,
            format!(
                "{source} would take over an object that something else made, and a destroy would then delete it. \
                 If that is meant, set adopt = true; otherwise choose another name."
            ),
        )),
    }
}
