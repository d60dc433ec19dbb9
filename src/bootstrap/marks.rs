//! Our marks on cluster objects, and what they say about whose an object is. They are a stored format.

use super::{Record, Standing};
use crate::{flux::names, manifest::Object};

/// Its value is `<namespace>/<random>`: the installation, and the resource that last took it.
pub(super) const OWNER: &str = "terraform-provider-flux/owner";

/// Flux's CRDs get no owner, because installations share them.
pub(super) fn marked(object: &Object, record: &Record) -> Object {
    let mut object = object.clone();
    if !names::is_flux_crd(&object.id()) {
        object.annotate(OWNER, &record.owner);
    }
    object
}

/// Made for the installation in this namespace, by this resource or by one before it.
pub(super) fn is_of_installation(live: &Object, record: &Record) -> bool {
    let namespace = live.annotation(OWNER).and_then(|owner| owner.split_once('/')).map(|(namespace, _)| namespace);
    namespace == Some(&record.namespace)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Claim {
    /// No controller is there.
    Nobody,
    Ours,
    OtherResource,
    OtherTool,
}

pub(super) fn claim(controllers: &[Object], record: &Record) -> Claim {
    let owners: Vec<_> = controllers.iter().filter_map(|controller| controller.annotation(OWNER)).collect();
    match () {
        () if controllers.is_empty() => Claim::Nobody,
        () if owners.iter().any(|owner| record.has_mark(owner)) => Claim::Ours,
        () if !owners.is_empty() => Claim::OtherResource,
        () if record.standing == Standing::Found && !record.objects.is_empty() => Claim::Ours,
        () => Claim::OtherTool,
    }
}
