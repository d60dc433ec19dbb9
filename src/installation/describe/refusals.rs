//! Each refusal names what is in the way, and ends in a remedy.

use super::{
    drain,
    lists::{claimant, with_finalizers, with_givers},
    prerequisite,
};
use crate::{
    cluster, free_text,
    installation::{
        hazard::Hazard,
        refusal::{Loss, Refusal, StoredAs},
    },
    operation::{Error, Notice, deletion_blockers},
    words::{all_bullets, bullets},
};

const START_OVER: &str =
    "version back, destroy this resource, which keeps the workloads, and install the older release anew.";

const TURN_PROTECTION_OFF: &str = "To go ahead, first apply deletion_protection = false with no other change.";

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Stopped(refusal.notice())
    }
}

impl Refusal {
    /// Words the refusal as a plan's warning of what the apply will meet.
    pub(in crate::installation) fn as_forecast(&self) -> Notice {
        let Notice { summary, detail } = match self {
            Self::Immutable { id, error } => {
                Self::Immutable { id: id.clone(), error: free_text::hidden_in(error) }.notice()
            }
            Self::KeyIsExported { id, key } => {
                Self::KeyIsExported { id: id.clone(), key: free_text::hidden_in(key) }.notice()
            }
            _ => self.notice(),
        };
        Notice::new(format!("As things stand, this will be refused: {summary}"), detail)
    }

    pub(in crate::installation) fn notice(&self) -> Notice {
        match self {
            Self::Operator { is_in_git } => Notice::new(
                "The Flux Operator manages this cluster",
                format!(
                    "It would undo our changes, and deleting its FluxInstance while it runs uninstalls Flux. Nothing was \
                     changed. To hand Flux over:\n  1. Delete the flux-operator Deployment, and wait for its pod to go.\n  \
                     2. Remove the FluxInstance's finalizer, and then delete the FluxInstance.\n  3. Apply {}.",
                    if *is_in_git { "again" } else { "with adopt = true" }
                ),
            ),
            Self::TakenOver { namespace, is_in_git } => Notice::new(
                "Another resource has taken this installation over",
                format!(
                    "To leave Flux in {namespace} to it, remove this resource. To take it back, {}.",
                    if *is_in_git { "apply again" } else { "set adopt = true" }
                ),
            ),
            Self::InstalledByOtherTool { namespace } => Notice::new(
                format!("Flux is already installed in {namespace}"),
                format!(
                    "Another tool installed it, and nothing was changed. To take it over, set adopt = true, or import \
                     {namespace:?} to see the differences in a plan first."
                ),
            ),
            Self::NamespaceTerminating(live) => Notice::new(
                format!("Namespace {} is Terminating", live.name()),
                format!(
                    "Nothing can be created in it until it is gone: {}.\n\nIf Flux's finalizers hold it, import {:?} \
                     as a flux_bootstrap and destroy that. Otherwise clear what is named above. Then apply again.",
                    deletion_blockers(live),
                    live.name()
                ),
            ),
            Self::NamespaceMissing(name) => Notice::new(
                format!("Namespace {name} does not exist"),
                "create_namespace is false. Create the namespace first, or set it to true.",
            ),
            Self::UnknownKind { reference, origin } => {
                let error =
                    cluster::Error::NotServed { api_version: reference.api_version(), kind: reference.id.kind.clone() };
                Notice::new("Unknown kind", format!("{origin}: {error}"))
            }
            Self::ForeignSecret { id, origin } => Notice::new(
                format!("{id} already exists"),
                format!(
                    "{origin} would overwrite a Secret that something else made, which this provider never does. Use \
                     it as it is (see sync.existing_secret), choose another name, or delete it first. To rotate the \
                     credentials of a sync that was imported, give them a Secret of their own in sync.secret_name, \
                     and delete the old one afterwards."
                ),
            ),
            Self::ForeignObject { id, origin } => Notice::new(
                format!("{id} already exists"),
                format!(
                    "{origin} would take over an object that something else made, and a destroy would then delete it. \
                     If that is meant, set adopt = true; otherwise choose another name."
                ),
            ),
            Self::HandedOverMeanwhile(id) => Notice::new(
                format!("Flux has just taken {id} over"),
                "That happened during this apply, so the object was left as Flux has it. Apply again.",
            ),
            Self::EmptiesSecret(id) => Notice::new(
                format!("This would empty a value of {id}"),
                "The configuration has an empty text for it, as a variable that was not set gives. Nothing was changed. \
                 Give the value; or, if it is meant to be empty, first apply without its key.",
            ),
            Self::TrustsAnySigner(id) => Notice::new(
                "Any signature would do",
                format!(
                    "With neither keys nor a signer, {id} would accept an artifact that anyone at all has signed through \
                     Sigstore. Nothing was changed. Name the public keys in sync.verify.secret, or patch \
                     spec.verify.matchOIDCIdentity into the source."
                ),
            ),
            Self::CrdWithoutItsController { crd, component } => Notice::new(
                "This would delete Flux's workloads",
                format!("The CRD {crd} is gone from the manifests, but {component} is not. Keep both, or drop both."),
            ),
            Self::SyncsElsewhere { from, to } => Notice::new(
                "The root Kustomization syncs another place",
                format!(
                    "It syncs {from}, and would delete whatever {to} lacks. Nothing was changed. Take it over as it \
                     is, and move it in a later apply."
                ),
            ),
            Self::SyncsMore { field } => Notice::new(
                "The sync's source has other files",
                format!(
                    "With the new {field}, Flux would delete the objects of any file that is left out. Nothing was \
                     changed. Take the source over as it is, and change that in a later apply."
                ),
            ),
            Self::SecretMissing { attribute, id } => Notice::new(
                format!("{id} does not exist"),
                format!(
                    "{attribute} names it. Make it first, with a depends_on if Terraform makes it, or put it in secrets_wo."
                ),
            ),
            Self::SecretLacksKeys { attribute, id, choices } => {
                let choices: Vec<_> = choices.iter().map(|keys| keys.join(" and ")).collect();
                Notice::new(
                    format!("{id} lacks a key"),
                    format!(
                        "{attribute} names it, and for this source it lacks {}. Add that to it.",
                        choices.join(", or ")
                    ),
                )
            }
            Self::SkipsRelease { stranded, through } => Notice::new(
                "This upgrade skips a release that it needs",
                format!(
                    "{}\n\nNothing was changed. Upgrade to {} first, and then go on from there.",
                    stored_as(stranded),
                    through.map_or("an earlier release".into(), |minor| format!("Flux 2.{minor}"))
                ),
            ),
            Self::NeedsControllers(id) => Notice::new(
                "This change needs Flux's controllers",
                format!(
                    "{id} would move or go, which is safe only while they run. Nothing was changed. Make this change \
                     together with paused = false, or after it."
                ),
            ),
            Self::StillGivenOldVersions(outdated) => Notice::new(
                "This release no longer serves a version that Flux is still given",
                format!(
                    "{}\n\nWhatever deploys one of these would stop. Nothing was changed. Update each apiVersion where it \
                     is written, as `flux migrate -f .` does in a repository, let Flux apply that, and plan again.",
                    with_givers(outdated)
                ),
            ),
            Self::DowngradeStrands(stranded) => Notice::new(
                "This downgrade is not safe",
                format!("{}\n\nNothing was changed. Set {START_OVER}", stored_as(stranded)),
            ),
            Self::DowngradeDropsFields(fields) => Notice::new(
                "This downgrade is not safe",
                format!(
                    "{}\n\nNothing was changed. Remove those fields and try again. Or set {START_OVER}",
                    bullets(
                        fields.iter().map(|(id, field)| format!("{id} sets {field}, which that release would drop"))
                    )
                ),
            ),
            Self::Immutable { id, error } => Notice::new(
                format!("{id} cannot be changed in place"),
                format!(
                    "{error}\n\nIt is protected from pruning, or recreating it could lose data, an address or a running workload. So delete it yourself, or undo the change."
                ),
            ),
            Self::ProtectedFromUninstall { namespace } => Notice::new(
                "deletion_protection refuses the uninstall",
                format!("This would uninstall Flux from {namespace}. Nothing was deleted. {TURN_PROTECTION_OFF}"),
            ),
            Self::ProtectedFrom(hazards) => {
                let losses: Vec<_> = hazards.iter().map(|hazard| Notice::from(hazard.clone()).detail).collect();
                let is_only_security = hazards.iter().all(|it| matches!(it, Hazard::LosesSecuritySettings(_)));
                let harm = if is_only_security { "lose security settings" } else { "delete workloads" };
                Notice::new(
                    format!("deletion_protection refuses a change that would {harm}"),
                    format!(
                        "{}\n\nNothing was changed. {TURN_PROTECTION_OFF} If the change comes from drift, give that \
                         apply -refresh=false.",
                        losses.join("\n\n")
                    ),
                )
            }
            Self::CannotDrainWithout(component) => Notice::new(
                format!("Cannot drain without {component}"),
                "Only it can remove what it deployed. Apply to bring it back; or apply on_destroy = \"uninstall\", which \
                 leaves the workloads.",
            ),
            Self::Leftovers { left, unread, has_begun } => drain::refuses_leftovers(left, unread, *has_begun),
            Self::NamespaceWouldHang { namespace, held, workloads } => Notice::new(
                format!("Deleting the namespace {namespace} could hang"),
                format!(
                    "These objects in it have finalizers that are not Flux's to remove:\n{}\n\nIt also runs these \
                     workloads. If one of them is the finalizers' controller, it would go first:\n{}\n\nNothing was \
                     deleted. Delete those objects first, or apply keep_namespace = true.",
                    with_finalizers(held),
                    bullets(workloads)
                ),
            ),
            Self::KeyIsExported { id, key } => Notice::new(
                format!("A flux_wait exports a key of {id}"),
                format!(
                    "This resource declares {key:?} too, as in `variables`, so each would overwrite the other. Nothing \
                     was changed. Keep it in one of the two. To move it here, first apply with it in neither."
                ),
            ),
            Self::PrunesOthersObjects(objects) => Notice::new(
                "This would have Flux prune workloads",
                format!(
                    "{}\n\nFlux's files in Git have or list these, and those that would replace them do not, so Flux \
                     would delete their objects. Nothing was committed. Give each a file of its own that \
                     kustomization_override lists, or move it elsewhere in the synced path.",
                    all_bullets(objects)
                ),
            ),
            Self::DropsOthersFields(fields) => Notice::new(
                "This would undo settings that were made in Git",
                format!(
                    "{}\n\nFlux's files in Git set these, and those that would replace them do not. Each decides what \
                     Flux deploys, prunes or trusts. Nothing was committed. Patch them in with kustomization_override, \
                     or take them out of Git first.",
                    all_bullets(fields.iter().map(|(id, field)| format!("spec.{field} of {id}")))
                ),
            ),
            Self::HelmTakesNothingOver(version) => prerequisite::helm_takes_nothing_over(version),
            Self::ChangedHands(id) => prerequisite::changed_hands(id),

            Self::Unannounced(losses) => Notice::new(
                "This run would now lose more than it announced",
                format!(
                    "{}\n\nThese have come into its way since it began, so it has stopped short of them. Run it again, \
                     and read its plan.",
                    all_bullets(losses.iter().map(loss))
                ),
            ),
            Self::TakenOverMeanwhile { namespace, by } => Notice::new(
                format!("{} has taken this installation over", claimant(*by)),
                format!(
                    "That happened during this destroy, which has stopped. Run it again to leave Flux in {namespace} alone."
                ),
            ),
            Self::InputsChanged(paths) => Notice::new(
                "Git has changed since the objects were built",
                format!("{}\n\nkustomization_override reads these. Nothing was committed. Plan again.", bullets(paths)),
            ),
            Self::BranchKeepsMoving(attempts) => Notice::new(
                "Git failed",
                format!("The branch moved under each of {attempts} attempts to push. Run again when it is quieter."),
            ),
            Self::ControllersKeepComingBack { namespace } => Notice::new(
                "Flux's controllers keep coming back",
                format!(
                    "Something recreates the controllers in {namespace} as they are deleted, such as an operator, Argo \
                     CD or another Flux. Under a running controller the next step would delete workloads, so it was \
                     not taken. Stop whatever manages them, and run this again."
                ),
            ),
            Self::CannotStop { pod, account } => Notice::new(
                "One of Flux's controllers cannot be stopped",
                format!(
                    "{pod} has not stopped, and {account} is still there, so it may still act. Under a running \
                     controller the next step would delete workloads, so it was not taken. Remove its node or delete \
                     that account, and run this again."
                ),
            ),
        }
    }
}

fn loss(loss: &Loss) -> String {
    match loss {
        Loss::Object(id) => id.to_string(),
        Loss::DeployedBy(id) => format!("what Flux has deployed through {id}"),
        Loss::ObjectsOfKind(kind) => format!("objects of the kind {kind}, with their CRD"),
        Loss::FluxObjects => "Flux's CRDs, with their objects".into(),
        Loss::Field(id, field) => format!("{field} of {id}"),
        Loss::Finalizer(name) => format!("the finalizer {name}"),
        Loss::Variables => "keys of `variables`".into(),
        Loss::ListedFiles => "files that kustomization_override no longer lists".into(),
        Loss::Setting(setting) => format!("{setting}, in Git"),
    }
}

fn stored_as(stranded: &[StoredAs]) -> String {
    bullets(
        stranded.iter().map(|it| format!("{} is stored as {}, which that release does not have", it.kind, it.version)),
    )
}
