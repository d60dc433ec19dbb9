//! What a prerequisite has to say.

use crate::{flux::Version, manifest::Id, operation::Notice, words::all_bullets};

pub(super) fn left_as_it_is(ids: &[Id]) -> Notice {
    Notice::new(
        "Some objects are left as they are",
        format!(
            "{}\n\nSomething else has made these, so this resource does not write them. Flux can take them over all the \
             same. To have one made as it is declared, delete it and apply again.",
            all_bullets(ids)
        ),
    )
}

pub(super) fn presumed_pruned(ids: &[Id]) -> Notice {
    Notice::new(
        "Flux seems to have pruned a prerequisite",
        format!(
            "{}\n\nThese are gone from a cluster on which Flux deploys, so they are not made again. If Flux never had \
             them, apply with -replace of this resource, which makes what is missing and deletes nothing.",
            all_bullets(ids)
        ),
    )
}

pub(super) fn taken_by_another_kind(ids: &[Id]) -> Notice {
    Notice::new(
        "Flux has taken objects over by another kind than handed_to",
        format!(
            "{}\n\nGit can change and prune these, but a field that it drops stays until you remove it with kubectl. \
             For the next cluster, declare them in a flux_prerequisite whose handed_to is the other kind.",
            all_bullets(ids)
        ),
    )
}

pub(super) fn no_nodes() -> Notice {
    Notice::new(
        "The cluster has no nodes yet",
        "The objects are applied, and their pods start once a node joins. This apply did not wait for that, since the \
         nodes may be waiting for it. With wait = false there is no such warning.",
    )
}

pub(super) fn helm_takes_nothing_over(version: &Version) -> Notice {
    Notice::new(
        format!("A HelmRelease of Flux {version} cannot take a prerequisite over"),
        "A flux_prerequisite has handed_to = \"HelmRelease\", and before Flux 2.4 helm-controller refuses any object \
         that no release has made. Nothing was changed. Use Flux 2.4 or later, or hand the objects to a Kustomization.",
    )
}

pub(super) fn changed_hands(id: &Id) -> Notice {
    Notice::new(
        format!("Something else has just made or taken {id}"),
        "That happened during this apply, so the object was left as it is. Apply again.",
    )
}
