//! Each hazard says what would be lost, and how to keep it.

use super::{
    drain,
    lists::{claimant, fields_of, paragraphs, titled, with_finalizers, with_givers},
    prerequisite,
};
use crate::{
    flux::names::NEVER_APPLY,
    installation::{
        hazard::{Count, Hazard, Obstacle, Spared, Workloads},
        observed::OthersFinalizer,
    },
    manifest::{Id, health},
    operation::Notice,
    words::{all_bullets, bullets},
};

const LEFT_IN_PLACE: &str = "Flux was left in place";
const ONLY_FORGOTTEN: &str = "The resource is only removed from state.";

impl From<Hazard> for Notice {
    fn from(hazard: Hazard) -> Self {
        match hazard {
            Hazard::SyncMoves { kustomization, from, to } => Self::new(
                "Flux may prune workloads",
                format!(
                    "{kustomization} moves from {from} to {to}, and Flux will delete whatever the new place lacks. To \
                     keep that, put it there first, or turn prune off for this apply."
                ),
            ),
            Hazard::SyncMayMove { kustomization, to } => Self::new(
                "Flux may prune workloads",
                format!(
                    "The source of {kustomization} is missing, so the plan cannot tell where it has deployed from. It \
                     goes on at {to}, and Flux will delete whatever that place lacks. To keep that, put it there \
                     first, or turn prune off for this apply."
                ),
            ),
            Hazard::HeldSyncResumes { at } => Self::new(
                "Flux may prune workloads",
                format!(
                    "An apply that did not finish left the sync suspended. It resumes at {at}, and Flux will delete \
                     whatever it deployed before and that place lacks."
                ),
            ),
            Hazard::ObjectsGoWithCrds(counts) => Self::new(
                "Objects go with the CRDs that this removes",
                format!("{}\n\nWhat Flux deployed for them stays, and is no longer reconciled.", counted(&counts)),
            ),
            Hazard::DeletesWorkloads(ids) => Self::new(
                "This deletes workloads",
                format!(
                    "{}\n\nThese have left `manifests`. Flux removes what a Kustomization or a HelmRelease deployed; \
                     to keep that, first apply it with spec.suspend set.",
                    all_bullets(ids)
                ),
            ),
            Hazard::DeletesSecrets(ids) => Self::new(
                "This deletes Secrets",
                format!(
                    "{}\n\nThe configuration no longer has values for these. If that is not meant, look for an empty \
                     variable or a misspelt name.",
                    all_bullets(ids)
                ),
            ),
            Hazard::Recreates(ids) | Hazard::RecreatesWorkloads(ids) => Self::new(
                "This deletes and recreates objects",
                format!(
                    "{}\n\nThe change is to a field that cannot be changed in place. Each is missing for a moment, and \
                     its pods stop. To avoid that, undo the change.",
                    all_bullets(ids)
                ),
            ),
            Hazard::MayRecreate(ids) => Self::new(
                "Cannot tell whether objects would be recreated",
                format!(
                    "{}\n\nA dry run of the change to these was forbidden. If it is to a field that cannot be changed \
                     in place, the apply deletes and recreates them. To know, plan with the right to patch them.",
                    bullets(ids)
                ),
            ),
            Hazard::Redeploys(fields) => Self::new(
                "Flux may prune workloads",
                format!(
                    "{}\n\nAfter such a change Flux deletes what it deployed before and does not deploy again under \
                     the same name. To keep that, undo the change.",
                    all_bullets(fields.iter().map(|(id, field)| format!("{id} gets a new {field}")))
                ),
            ),
            Hazard::LosesVariables(count) => Self::new(
                "This removes variables",
                format!(
                    "`variables` loses {count} of its keys. A Kustomization that still uses one fails, or deploys an \
                     empty text in its place. Where that renames an object, Flux prunes the old one. Remove each from \
                     Git first."
                ),
            ),
            Hazard::RemovesAdditions(fields) => Self::new(
                "This removes fields that were added by hand",
                format!(
                    "{}\n\nEither strict_drift is on, or they cannot stand beside what is declared. To keep one, declare it, \
                     as with `patches`.",
                    fields_of(&fields)
                ),
            ),
            Hazard::StripsFields(fields) => Self::new(
                "This removes fields that another installer set",
                format!(
                    "{}\n\nThe objects are taken over, and the configuration lacks these. To keep one, declare it.",
                    fields_of(&fields)
                ),
            ),
            Hazard::MayBeGivenOldVersions(outdated) => Self::new(
                "A chart may use a version that this release no longer serves",
                format!(
                    "{}\n\nHelm has written these so. If the chart still does, its next upgrade will fail. Check with \
                     `helm get manifest`, and update the chart first.",
                    with_givers(&outdated)
                ),
            ),
            Hazard::ChangesFields(fields) => Self::new(
                "This changes what another installer set",
                format!(
                    "{}\n\nThe objects are taken over, and the configuration has these otherwise. To keep a value, declare it.",
                    fields_of(&fields)
                ),
            ),
            Hazard::LosesSecuritySettings(fields) => Self::new(
                "This drops or changes security settings",
                format!(
                    "{}\n\nAnother installer set these security settings, and the configuration lacks them or has them \
                     otherwise. To keep one, declare it, as in patches.",
                    fields_of(&fields)
                ),
            ),
            Hazard::NamespaceStillHeld(held) => Self::new(
                "The namespace is still held",
                format!(
                    "{}\n\nFlux is gone, but these finalizers are not Flux's to remove, and the namespace stays \
                     Terminating until their owners have. Start each owner, or remove its finalizer yourself.",
                    with_finalizers(&held)
                ),
            ),
            Hazard::RemovesFinalizers(finalizers) => Self::new(
                "This may remove finalizers that are not Flux's",
                format!(
                    "{}\n\nTheir objects go with Flux's CRDs. An owner that has not removed its finalizer after 30 \
                     seconds loses it, and what it was to clean up may be left. To give it longer, delete those objects \
                     first.",
                    all_bullets(finalizers.iter().map(with_examples))
                ),
            ),
            Hazard::OverrideDrops { entries, objects } => Self::new(
                "Flux may prune workloads",
                paragraphs([
                    match entries {
                        0 => "The new kustomization_override builds fewer objects, and Flux will delete the others.".into(),
                        _ => format!(
                            "kustomization_override no longer lists {entries} of its files and folders, so Flux will \
                             delete their objects."
                        ),
                    },
                    all_bullets(objects),
                    "To keep them, undo that, or first put them elsewhere in the synced path.".into(),
                ]),
            ),
            Hazard::LosesSettings { settings, is_built } => Self::new(
                "Settings in Git will be lost",
                format!(
                    "{}\n\nFlux's files in Git have these, and those that replace them do not, so they will no longer \
                     apply. {}To keep them, copy them into kustomization_override.",
                    all_bullets(settings),
                    if is_built { "" } else { "The provider cannot build that folder, so Flux may prune for this. " }
                ),
            ),
            Hazard::KeepsFiles(others) => Self::new(
                "Flux's former files stay in Git",
                format!(
                    "{}\n\nSomeone has added these to them. Move them elsewhere, and then delete the files yourself.",
                    all_bullets(others)
                ),
            ),
            Hazard::CannotTell(attributes) => Self::new(
                "Cannot tell all that this change would delete",
                format!(
                    "{}\n\nThese are not known until apply, and they decide whether objects are deleted or pruned. The \
                     plan cannot tell. To see that in a plan, first apply what they depend on, with -target.",
                    bullets(attributes)
                ),
            ),
            Hazard::CarriesOn { namespace, left } => Self::new(
                "Carrying on with an existing installation",
                paragraphs([
                    format!(
                        "This provider had already installed Flux in {namespace}, under a state that was lost or a \
                         resource that is being replaced. This resource carries on with it, and destroying the other \
                         leaves it alone."
                    ),
                    titled("The other also made these, which stay until you declare or delete them:", bullets(left)),
                ]),
            ),
            Hazard::UndeclaredControllers(ids) => Self::new(
                "Some controllers are not in this configuration",
                format!(
                    "{}\n\nThey run on as they are until a destroy. Add them to components_extra, or delete them.",
                    bullets(ids)
                ),
            ),
            Hazard::OtherClusterSyncsFiles => Self::new(
                "The other cluster may still sync these files",
                "If it still exists and this one has the same path and branch, every commit reaches both, and so does \
                 the removal of the files by a destroy. Give this cluster a path of its own, which leaves the old files \
                 in Git, or first uninstall Flux there.",
            ),
            Hazard::KubernetesTooOld { flux, kubernetes_minor } => Self::new(
                "This Kubernetes is older than Flux supports",
                format!(
                    "Flux {flux} needs Kubernetes 1.{} or later, and the cluster has 1.{kubernetes_minor}. Its \
                     controllers may not work. Upgrade the cluster, or set version to an older release.",
                    flux.oldest_kubernetes_minor()
                ),
            ),

            Hazard::Uninstalls { namespace, with_crds, own, workloads, .. } => Self::new(
                format!("This uninstalls Flux from {namespace}"),
                paragraphs([
                    titled("These objects go with their CRDs:", counted(&with_crds)),
                    titled("These go because this resource made them:", all_bullets(own)),
                    fate(workloads).into(),
                    "If the resource is only being renamed, add a `moved` block.".into(),
                ]),
            ),
            Hazard::KeepsCrds(counts) => Self::new(
                "Flux's CRDs stay",
                paragraphs([
                    titled("These objects stay with them:", counted(&counts)),
                    "They lose Flux's finalizers, so they hold no namespace, and nothing reconciles them. The next Flux \
                     on this cluster takes them up again."
                        .into(),
                ]),
            ),
            Hazard::Forgets { namespace, in_namespace } => Self::new(
                format!("Flux is left running in {namespace}"),
                paragraphs([
                    format!("on_destroy is \"forget\". The controllers, their rights and the CRDs stay. {ONLY_FORGOTTEN}"),
                    titled("These objects in its namespace keep Flux's finalizers:", counted(&in_namespace)),
                    format!(
                        "Deleting {namespace} now, as a destroy does if another resource owns it, stops the controllers \
                         before they are done. The namespace then hangs in Terminating, and Flux may delete workloads \
                         as it goes. If the namespace is to go, first apply on_destroy = \"uninstall\"."
                    ),
                ]),
            ),
            Hazard::SharesCrds { neighbours } => Self::new(
                "The CRDs are shared",
                format!("Flux also runs in {}, so its CRDs and the objects that it reconciles stay.", neighbours.join(", ")),
            ),
            Hazard::NotOurs(ids) => Self::new(
                "Some objects are left in place",
                format!("{}\n\nSomething else has made them, or has taken them over.", bullets(ids)),
            ),
            Hazard::Spares(spared) => Self::new(
                "Some objects of this resource stay",
                all_bullets(spared.iter().map(|(id, reason)| format!("{id}: {}", spared_because(*reason)))),
            ),
            Hazard::HandedOver(ids) => Self::new(
                "Flux has taken objects over",
                format!(
                    "{}\n\nThese are Flux's now, so this resource neither changes nor deletes them, and you may remove \
                     them from its configuration. To take one back, annotate it with {}: {}.",
                    all_bullets(ids),
                    NEVER_APPLY.0,
                    NEVER_APPLY.1
                ),
            ),
            Hazard::Drains { deployers, objects } => drain::deletes(deployers, objects),
            Hazard::DrainKeeps(kept) => drain::keeps(&kept),
            Hazard::DrainOrder { waves, last_waves } => drain::order(&waves, &last_waves),
            Hazard::WillLeave(left) => drain::will_leave(&left),
            Hazard::HasLeft(left) => drain::has_left(&left),
            Hazard::DeletesNamespace { namespace, contents, held } => Self::new(
                "The namespace goes with Flux",
                paragraphs([
                    format!("{namespace} is deleted. To keep it, first apply keep_namespace = true."),
                    titled("keep_namespace is false, so all else that it holds goes too:", all_bullets(contents)),
                    titled("It hangs unless the owners of these finalizers remove them:", with_finalizers(&held)),
                ]),
            ),
            Hazard::KeepsNamespace { namespace, obstacle } => {
                Self::new(format!("The namespace {namespace} stays"), in_the_way(obstacle))
            }
            Hazard::KeepsNamespaceAndFiles(namespace) => Self::new(
                format!("The namespace {namespace} stays"),
                "So do the files in Git. This is, or may be, what a failed create or move has left, and they may be older than \
                 it. Delete them yourself if nothing needs them.",
            ),
            Hazard::Unreadable(resources) => Self::new(
                "Cannot tell all that the destroy would delete",
                format!(
                    "{}\n\nThese could not be listed, so what a namespace holds of them is unknown, and none \
                     of them is waited for or named as left. Grant the right to list them, or repair their API.",
                    bullets(resources)
                ),
            ),
            Hazard::OnAnotherCluster => Self::new(
                LEFT_IN_PLACE,
                format!("The provider's settings lead to another cluster than the one that it was installed on. {ONLY_FORGOTTEN}"),
            ),
            Hazard::Unrecognised { namespace } => Self::new(
                LEFT_IN_PLACE,
                format!("State does not say which cluster it is on, and no Flux of this resource's is in {namespace} here. {ONLY_FORGOTTEN}"),
            ),
            Hazard::LeftAlone { namespace, to } => Self::new(
                LEFT_IN_PLACE,
                format!("{} has taken over the installation in {namespace}. {ONLY_FORGOTTEN}", claimant(to)),
            ),

            Hazard::HasSuccessor { namespace } => Self::new(
                "Flux is handed over, not uninstalled",
                format!(
                    "Another resource in this run installs Flux in {namespace}, so this one is only removed from \
                     state. A `moved` block says the same more plainly."
                ),
            ),
            Hazard::PodsLinger(pods) => Self::new(
                "Some of Flux's pods have not stopped",
                format!(
                    "{}\n\nThese outlived their deletion by 30s, as on a dead node. Their accounts are gone, so they \
                     can no longer act. They keep the namespace from being deleted until their node returns or is \
                     removed, or until you run `kubectl delete pod --force`.",
                    bullets(pods)
                ),
            ),
            Hazard::NoInventory(problem) => Self::new(
                "Cannot keep the inventory on the cluster",
                format!(
                    "{problem}\n\nThe work goes on without it. If this run is killed, what it has made or changed may \
                     be forgotten."
                ),
            ),
            Hazard::SyncIsSuspended(id) => Self::new(
                format!("{id} is suspended"),
                "Flux does not sync until it is resumed, so this apply did not wait for that.",
            ),

            Hazard::TakenOver { namespace, by, is_in_git } => Self::new(
                format!("{} has taken this installation over", claimant(by)),
                format!(
                    "Flux in {namespace} is no longer this resource's, so it shows no drift, and destroying it leaves \
                     Flux alone. To take it back, {}.",
                    if is_in_git { "apply with -replace" } else { "set adopt = true" }
                ),
            ),
            Hazard::Unhealthy(unwell) => Self::new(
                "Flux is not healthy",
                format!(
                    "{}\n\n`kubectl describe` on these tells more.",
                    bullets(unwell.iter().map(|(id, why)| format!("{id}: {}", health::without_message(why))))
                ),
            ),
            Hazard::Overridden(overrides) => Self::new(
                "Someone else's field overrides this configuration",
                format!(
                    "{}\n\nAn apply leaves these unless strict_drift is on. Remove each or declare it, or set that on \
                     flux_bootstrap to have an apply remove what was added by hand.",
                    bullets(overrides.iter().map(|it| format!("{} of {}, set by {}", it.field, it.object, it.managers)))
                ),
            ),

            Hazard::LeftAsItIs(ids) => prerequisite::left_as_it_is(&ids),
            Hazard::PresumedPruned(ids) => prerequisite::presumed_pruned(&ids),
            Hazard::TakenByAnotherKind(ids) => prerequisite::taken_by_another_kind(&ids),
            Hazard::NoNodes => prerequisite::no_nodes(),
        }
    }
}

fn fate(workloads: Workloads) -> &'static str {
    match workloads {
        Workloads::Stay => "The workloads that Flux deployed stay.",
        Workloads::AreDrained => "on_destroy is \"drain\": the workloads that Flux deployed are DELETED first.",
        Workloads::StayDespiteDrain => {
            "The workloads that Flux deployed stay, though on_destroy is \"drain\". A replacement, a failed create or \
             move, and state that has lost its private part are never drained."
        }
    }
}

fn in_the_way(obstacle: Obstacle) -> String {
    match obstacle {
        Obstacle::Contents(ids) => format!(
            "{}\n\nIt holds these beside Flux. Delete it yourself if nothing needs them. With keep_namespace = false a \
             destroy deletes them too.",
            all_bullets(ids)
        ),
        Obstacle::Unreadable(resources) => format!(
            "{}\n\nThe provider may not list these, so it cannot tell whether the namespace is empty. Delete it yourself \
             if nothing in it is needed.",
            bullets(resources)
        ),
        Obstacle::NeighboursObjects(ids) => format!(
            "{}\n\nAnother Flux may reconcile these, and would answer their deletion by deleting workloads. Delete the \
             namespace yourself once they have moved.",
            bullets(ids)
        ),
        Obstacle::Unavailable(apis) => format!(
            "{}\n\nThese APIs do not answer, so a deleted namespace would hang in Terminating. Repair or delete their \
             APIServices, and then delete the namespace yourself.",
            bullets(apis)
        ),
        Obstacle::LingeringPods(ids) => format!(
            "{}\n\nThese have not stopped, so a deleted namespace would hang in Terminating. Delete it yourself once \
             they have gone.",
            bullets(ids)
        ),
    }
}

fn spared_because(reason: Spared) -> &'static str {
    match reason {
        Spared::DeployedByFlux => "Flux has taken it over",
        Spared::Protected => "it is protected from pruning",
        Spared::InUse => "it has objects that are not deleted, and would take them along",
        Spared::ForTheNextCreate => "the create that follows takes it up",
        Spared::OutOfReach => "--no-cross-namespace-refs keeps helm-controller from deleting it, so delete it yourself",
    }
}

fn with_examples(finalizer: &OthersFinalizer) -> String {
    let examples: Vec<_> = finalizer.examples.iter().map(Id::to_string).collect();
    match finalizer.number - examples.len() as u64 {
        0 => format!("{}, on {}", finalizer.name, examples.join(", ")),
        more => format!("{}, on {} and {more} more", finalizer.name, examples.join(", ")),
    }
}

fn counted(counts: &[Count]) -> String {
    all_bullets(counts.iter().map(|count| match count.number {
        Some(number) => format!("{number} {}", count.kind),
        None => format!("any {}, which could not be counted", count.kind),
    }))
}
