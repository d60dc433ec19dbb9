//! What a drain says of what goes, in which order, and of what stays.

use super::lists::{paragraphs, titled};
use crate::{
    installation::hazard::{Billable, Cost, Reason},
    manifest::{Id, kinds},
    operation::Notice,
    words::{LONGEST_LIST, all_bullets, bullets, some_of},
};

pub(super) fn deletes(deployers: Vec<Id>, objects: Vec<Id>) -> Notice {
    let holds_more = |id: &Id| id.is(kinds::NAMESPACE) || id.is(kinds::CRD) || id.kind.starts_with("PersistentVolume");
    let (holders, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(holds_more);
    Notice::new(
        "The drain deletes these workloads",
        paragraphs([
            all_bullets(deployers),
            titled("These go, with all that is in them, whoever made it:", all_bullets(holders)),
            titled("These go too:", bullets(others)),
        ]),
    )
}

pub(super) fn keeps(kept: &[(Id, Reason)]) -> Notice {
    let lines = |is_wanted: fn(&Reason) -> bool| {
        kept.iter().filter(move |(_, it)| is_wanted(it)).map(|(id, reason)| format!("{id}: {}", because(reason)))
    };
    Notice::new(
        "Some objects are not drained",
        paragraphs([
            titled(
                "No order is safe for these. To have them drained, let what they need run without them, as on nodes that \
                 it has not made itself. Otherwise remove what they stand for in the cloud yourself.",
                all_bullets(lines(|it| matches!(it, Reason::Deadlock(_)))),
            ),
            all_bullets(lines(|it| !matches!(it, Reason::Below(_) | Reason::Beside(_) | Reason::Deadlock(_)))),
            titled(
                "What they deployed stays too:",
                bullets(lines(|it| matches!(it, Reason::Below(_) | Reason::Beside(_)))),
            ),
        ]),
    )
}

pub(super) fn order(waves: &[Vec<Id>], last_waves: &[Vec<Id>]) -> Notice {
    let mut lines: Vec<_> = waves.iter().map(|wave| some_of(wave)).collect();
    lines.push("Flux itself".into());
    lines.extend(last_waves.iter().map(|wave| some_of(wave)));
    let mut lines: Vec<_> = lines.iter().enumerate().map(|(index, line)| format!("  {}. {line}", index + 1)).collect();
    if lines.len() > LONGEST_LIST + 1 {
        let middle = LONGEST_LIST / 2..lines.len() - LONGEST_LIST / 2;
        lines.splice(middle.clone(), [format!("  … and {} more steps", middle.len())]);
    }
    Notice::new("The drain goes in this order", lines.join("\n"))
}

pub(super) fn will_leave(left: &[Billable]) -> Notice {
    Notice::new("These will stay, and may cost money", paragraphs([billables(left), remedy(left)]))
}

pub(super) fn has_left(left: &[Billable]) -> Notice {
    let remedy = "Delete those that nothing needs, while the cluster and their operators are still there.";
    Notice::new("These are left, and may cost money", paragraphs([billables(left), remedy.into()]))
}

pub(super) fn refuses_leftovers(left: &[Billable], unread: &[String], has_begun: bool) -> Notice {
    let so_far = if has_begun { "The rest is drained, and Flux is still installed." } else { "Nothing was deleted." };
    Notice::new(
        "The drain would leave load balancers or volumes",
        paragraphs([
            billables(left),
            titled("These cannot be listed, so it may leave some. Grant the right to list them:", bullets(unread)),
            format!("drain.fail_on_leftovers is set. {so_far} {}", remedy(left)),
        ]),
    )
}

fn remedy(left: &[Billable]) -> String {
    let has_claim = left.iter().any(|it| matches!(it.cost, Cost::Volume { claim: Some(_), .. }));
    let of_claims = " For the claims that drained workloads leave, first apply drain.delete_claims = true.";
    format!("Delete first those that nothing needs.{}", if has_claim { of_claims } else { "" })
}

fn billables(all: &[Billable]) -> String {
    all_bullets(all.iter().map(|Billable { id, cost }| match cost {
        Cost::LoadBalancer { addresses } if addresses.is_empty() => {
            format!("{id}: a load balancer with no address yet")
        }
        Cost::LoadBalancer { addresses } => format!("{id}: a load balancer at {}", addresses.join(" and ")),
        Cost::Volume { handle, claim } => {
            let handle = handle.as_ref().map_or("a volume".into(), |handle| format!("the volume {handle}"));
            format!("{id}: {handle}{}", claim.as_ref().map_or(String::new(), |claim| format!(", of the claim {claim}")))
        }
        Cost::Finalizers(names) => format!("{id}: it has the finalizer {}", names.join(" and ")),
    }))
}

fn because(reason: &Reason) -> String {
    match reason {
        Reason::Suspended => "it is suspended".into(),
        Reason::Protected => "it is protected from pruning".into(),
        Reason::InstallsFlux => "it installs Flux".into(),
        Reason::DeploysToAnotherCluster => "it deploys to another cluster".into(),
        Reason::DoesNotPrune => "it has prune: false or deletionPolicy: Orphan".into(),
        Reason::NotOursToReconcile => "this Flux may not be the one that reconciles it".into(),
        Reason::PartOfFlux => "it is part of Flux".into(),
        Reason::Below(deployer) | Reason::Beside(deployer) => format!("{deployer} deployed it"),
        Reason::KeptBefore => "an earlier destroy has kept it".into(),
        Reason::WouldTake(kept) => format!("it would take {kept} along"),
        Reason::WouldHang(apis) => format!("it would hang in Terminating, since {apis} does not answer"),
        Reason::MayTake(resources) => format!("it may take {resources} along, which cannot be listed"),
        Reason::AccountOf(user) => format!("{user} needs it to the end"),
        Reason::NeededBy(staying) => format!("{staying} stays, and may need it"),
        Reason::Deadlock(other) => format!("it cannot go without {other}, which cannot work without it"),
        Reason::OutlastsFlux => {
            "it is needed until after Flux has gone, and the provider deletes no Secret of yours".into()
        }
    }
}
