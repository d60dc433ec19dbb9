//! All that can happen in a history, and how often.

use proptest::{collection::vec, option, prelude::*, sample::select};

use super::{
    config::{Config, EXTRA, Login, TOKEN, WIDGETS},
    events::{Event, event, intrusion},
};
use crate::{
    installation::{OnDestroy, OnNamespace, plan::tests::TOOL},
    manifest::Role,
};

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Edit(Argument),
    /// The arguments that decide the objects of this role are unknown in the plan.
    Apply(Ending, Option<Role>),
    SavePlan,
    ApplySavedPlan,
    Destroy(Ending),
    Replace(Ending),
    /// The new resource is created before the old one is destroyed. With `moved`, a rename changes nothing at all.
    RenameWithoutMoved,
    /// State goes from `flux_bootstrap_git` to `flux_bootstrap` by `moved`. The other way, it is dropped.
    ChangeResource,
    Import,
    LoseState,
    LoseRecord,
    SwitchCluster,
    RemoveFluxFromGit,
    Beside(Beside),
}

/// What happens beside our own runs: between two of them, or between two steps of one.
#[derive(Clone, Copy, Debug)]
pub enum Beside {
    Event(Event),
    /// Another state applies the same configuration, and is killed after this many writes.
    RivalApplies(Option<usize>),
    RivalDestroys(Option<usize>),
}

#[derive(Clone, Copy, Debug)]
pub enum Ending {
    Finished,
    /// It ends after this many writes, and Terraform stores the record.
    Stopped(usize),
    /// It ends after this many writes, and the record is lost.
    Killed(usize),
    /// This happens after so many of its steps, and it goes on.
    Intervened(usize, Beside),
}

#[derive(Clone, Copy, Debug)]
pub enum Argument {
    Version,
    Helm,
    Sync,
    SyncName,
    Url,
    Path,
    Prune,
    Manifest(&'static str),
    Variant,
    Login(Login),
    Adopt,
    OnDestroy(OnDestroy),
    KeepNamespace,
}

pub fn history() -> impl Strategy<Value = Vec<Step>> {
    let apply = Step::Apply(Ending::Finished, None);
    // Most of what is of interest needs a Flux, and most edits matter only once they are applied.
    let opening = select(vec![
        vec![],
        vec![apply],
        vec![Step::Edit(Argument::OnDestroy(OnDestroy::Drain)), apply],
        vec![Step::ChangeResource, apply],
        vec![Step::ChangeResource, apply, Step::ChangeResource],
        vec![Step::Beside(Beside::Event(Event::FluxBootstrap)), Step::ChangeResource],
        vec![Step::Beside(Beside::Event(Event::FluxBootstrap)), Step::Edit(Argument::Adopt)],
    ]);
    let destroy = Step::Destroy(Ending::Finished);
    let quiet = vec![vec![], vec![apply], vec![destroy], vec![apply, Step::RemoveFluxFromGit], vec![apply, destroy]];
    let closing = prop_oneof![
        3 => select(quiet),
        1 => intervention().prop_map(move |ending| vec![apply, Step::Destroy(ending)]),
        1 => (argument(), intervention()).prop_map(move |(it, ending)| vec![apply, Step::Edit(it), Step::Apply(ending, None)]),
    ];
    (opening, vec(step(), 0..11), closing).prop_map(|(opening, middle, closing)| [opening, middle, closing].concat())
}

fn step() -> impl Strategy<Value = Step> {
    use Step::*;
    let unknown = option::weighted(0.2, select(vec![Role::Flux, Role::Sync, Role::Credential, Role::Extra]));
    let others = [SavePlan, ApplySavedPlan, RenameWithoutMoved, ChangeResource, Import, LoseState, LoseRecord];
    prop_oneof![
        12 => argument().prop_map(Edit),
        6 => (ending(), unknown).prop_map(|(ending, unknown)| Apply(ending, unknown)),
        3 => ending().prop_map(Destroy),
        1 => ending().prop_map(Replace),
        4 => select([&others[..], &[SwitchCluster, RemoveFluxFromGit]].concat()),
        10 => event().prop_map(|event| Beside(self::Beside::Event(event))),
        1 => rival().prop_map(Beside),
    ]
}

fn ending() -> impl Strategy<Value = Ending> {
    prop_oneof![
        3 => Just(Ending::Finished),
        1 => count().prop_map(Ending::Stopped),
        1 => count().prop_map(Ending::Killed),
        3 => intervention(),
    ]
}

fn intervention() -> impl Strategy<Value = Ending> {
    let beside = prop_oneof![2 => intrusion().prop_map(Beside::Event), 1 => rival()];
    (count(), beside).prop_map(|(steps, beside)| Ending::Intervened(steps + 1, beside))
}

fn rival() -> impl Strategy<Value = Beside> {
    let killed = || option::weighted(0.3, count());
    prop_oneof![2 => killed().prop_map(Beside::RivalApplies), 1 => killed().prop_map(Beside::RivalDestroys)]
}

/// Gives a number of writes or of steps. Most runs are short, and a drain is long.
fn count() -> impl Strategy<Value = usize> {
    prop_oneof![2 => 0..5_usize, 2 => 0..20_usize, 1 => 0..40_usize]
}

fn argument() -> impl Strategy<Value = Argument> {
    use Argument::{Adopt, Helm, KeepNamespace, Manifest, Path, Prune, Sync, SyncName, Url, Variant, Version};
    let mut all = vec![Version, Helm, Sync, SyncName, Url, Path, Prune, Variant, Adopt, KeepNamespace];
    all.extend([TOOL, EXTRA, WIDGETS, TOKEN].map(Manifest));
    all.extend([Login::Value("b"), Login::Existing, Login::None].map(Argument::Login));
    all.extend(
        [OnDestroy::Uninstall, OnDestroy::KeepCrds, OnDestroy::Drain, OnDestroy::Forget].map(Argument::OnDestroy),
    );
    select(all)
}

pub fn edit(config: &mut Config, argument: Argument) {
    let other = |now: &str, [one, other]: [&'static str; 2]| if now == one { other } else { one };
    match argument {
        Argument::Version => config.version = other(config.version, ["v2.7.0", "v2.8.0"]),
        Argument::Helm => config.has_helm = !config.has_helm,
        Argument::Sync => config.has_sync = !config.has_sync,
        Argument::SyncName => config.sync_name = other(config.sync_name, ["flux", "root"]),
        Argument::Url => config.url = other(config.url, ["https://git.example/a", "https://git.example/b"]),
        Argument::Path => config.path = other(config.path, ["./a", "./b"]),
        Argument::Prune => config.prune = !config.prune,
        Argument::Manifest(key) => config.manifests = &config.manifests ^ &[key].into(),
        Argument::Variant => config.variant = other(config.variant, ["a", "b"]),
        Argument::Login(login) => config.login = login,
        Argument::Adopt => config.adopt = !config.adopt,
        Argument::OnDestroy(mode) => config.on_destroy = mode,
        Argument::KeepNamespace => {
            config.on_namespace = match config.on_namespace {
                OnNamespace::DeleteIfEmpty => OnNamespace::Delete,
                OnNamespace::Delete => OnNamespace::Keep,
                OnNamespace::Keep => OnNamespace::DeleteIfEmpty,
            }
        }
    }
}
