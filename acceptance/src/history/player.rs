//! Takes the steps of one history. `commands` has those that run the CLI.

use std::{
    collections::BTreeSet,
    thread,
    time::{Duration, Instant},
};

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    Content, Fault, History, Other, Report, Resource, Setting, Step, Stop,
    commands::{self, SavedPlan},
    config::Config,
    content::{self, OLD_FILES},
    others,
    pool::{self, Lease},
    releases,
    settle::settle,
    tally,
};
use crate::{
    Cluster, Workspace,
    git_host::GitHost,
    holds_by, is_terminating, items,
    referee::{Check, Referee},
    text,
};

/// A pod outlives its deletion by this long, so that whoever does not wait for it is caught.
const STOP_DELAY: Duration = Duration::from_millis(300);

pub(super) struct Player<'a> {
    pub history: &'a History,
    pub config: Config,
    pub workspace: Workspace,
    pub git: GitHost,
    pub clusters: Vec<Lease>,
    /// The kubeconfig leads to the cluster with this number.
    pub current: usize,
    pub referee: Referee,
    pub report: Report,
    pub saved: Option<SavedPlan>,
    pub next_stop: Option<Stop>,
    pub next_fault: Option<Fault>,
    pub has_succeeded: bool,
    pub is_blocked: bool,
    /// The last step was a destroy that uninstalled Flux from this namespace.
    pub uninstalled_from: Option<String>,
    /// No step but a commit has come since an apply that succeeded.
    is_freshly_applied: bool,
    content: BTreeSet<Content>,
    committed: BTreeSet<String>,
}

pub(super) fn play(history: &History) -> Report {
    let mut player = Player::new(history);
    for step in &history.steps {
        player.report.played += 1;
        player.report.transcript += &format!("\n======== {step:?}\n");
        player.take(step);
        tally::count("steps");
        if !player.referee.violations.is_empty() {
            break;
        }
    }
    if player.referee.violations.is_empty() {
        player.delete_namespace();
    }
    Report { violations: player.referee.violations, ..player.report }
}

impl<'a> Player<'a> {
    fn new(history: &'a History) -> Self {
        let (git, content) = (GitHost::start(), Content::AT_FIRST.into());
        let config = Config {
            resource: history.resource,
            settings: BTreeSet::new(),
            renames: 0,
            moved_from: None,
            is_on_second_cluster: false,
            releases: releases::source(history.has_real_controllers),
            git_url: git.repository.url.clone(),
        };
        let report = Report {
            violations: Vec::new(),
            played: 0,
            writes: Vec::new(),
            stopped: Vec::new(),
            transcript: String::new(),
        };
        let mut player = Self {
            history,
            config,
            workspace: commands::workspace(history),
            committed: content::commit(&git.repository, &content),
            content,
            git,
            clusters: Vec::new(),
            current: 0,
            referee: Referee::default(),
            report,
            saved: None,
            next_stop: None,
            next_fault: None,
            has_succeeded: true,
            is_blocked: false,
            uninstalled_from: None,
            is_freshly_applied: false,
        };
        player.add_cluster();
        player
    }

    fn take(&mut self, step: &Step) {
        if !matches!(step, Step::ExpectSuccess) {
            self.uninstalled_from = None;
        }
        let was_freshly_applied = std::mem::take(&mut self.is_freshly_applied);
        match step {
            Step::Edit(setting) => self.edit(*setting),
            Step::Apply => {
                self.plan_and_apply(&[]);
                self.plan_again();
                self.is_freshly_applied = self.has_succeeded && self.referee.is_held_by_our_state(self.current);
            }
            Step::Prepare => self.plan_and_apply(&[]),
            Step::Destroy => self.plan_and_apply(&["-destroy"]),
            Step::Replace => {
                self.plan_and_apply(&[&format!("-replace={}", self.config.address())]);
                self.plan_again();
            }
            Step::SavePlan => self.saved = self.plan("saved.tfplan", &[]),
            Step::ApplySaved => self.apply_saved(),
            Step::Taint => self.taint(),
            Step::RenameWithMoved => self.rename(self.stored().map(|(address, _)| address)),
            Step::RenameWithoutMoved => self.rename(None),
            Step::Import => self.import(),
            Step::LoseState => self.lose_state(),
            Step::SwitchCluster => self.switch_cluster(),
            Step::Commit(content) => self.commit(*content, was_freshly_applied),
            Step::Await(awaited) => self.gate(*awaited),
            Step::ByHand(hand) => {
                if hand.act(&self.cluster().api, &self.home()) {
                    self.after_users_act();
                }
            }
            Step::LetIn(other) => self.let_in(*other),
            Step::Block(obstacle) => {
                obstacle.raise(self.cluster());
                self.is_blocked = true;
            }
            Step::Unblock => {
                if std::mem::take(&mut self.is_blocked) {
                    self.clusters.iter().for_each(|cluster| others::remove_obstacles(cluster));
                    self.after_users_act();
                }
            }
            Step::StopNext(stop) => self.next_stop = Some(stop.clone()),
            Step::PlantInNext(fault) => self.next_fault = Some(*fault),
            Step::ExpectSuccess => {
                self.is_freshly_applied = was_freshly_applied;
                if !self.has_succeeded {
                    self.referee
                        .violations
                        .push(Check::Progress.broken("the last command had to succeed, and did not"));
                }
            }
        }
    }

    fn edit(&mut self, setting: Setting) {
        // A path that had the files of two installations would list each CRD twice, which kustomize refuses.
        let repository = &self.git.repository;
        let has_files = |branch| {
            let objects = repository.head(branch).and_then(|commit| repository.objects(&commit, "./"));
            objects.into_iter().flatten().any(|object| object["kind"] == "CustomResourceDefinition")
        };
        if setting != Setting::OtherNamespace || !["main", "next"].into_iter().any(has_files) {
            self.config.toggle(setting);
        }
    }

    fn switch_cluster(&mut self) {
        self.current = 1 - self.current;
        if self.current == self.clusters.len() {
            self.add_cluster();
        }
        self.config.is_on_second_cluster = self.current == 1;
        // A plan that was saved for one cluster has that cluster's path.
        self.saved.take_if(|_| self.config.resource == Resource::BootstrapGit);
    }

    fn rename(&mut self, moved_from: Option<String>) {
        self.config.renames += 1;
        self.config.moved_from = moved_from;
    }

    /// The manual allows taking another tool's files for Flux out of Git only after an apply, and promises that it is then
    /// safe. Flux's Namespace may come and go at any time.
    fn commit(&mut self, item: Content, is_freshly_applied: bool) {
        let (is_fluxs, is_there) =
            (matches!(item, Content::FluxsNamespace | Content::OldFlux), self.content.contains(&item));
        let is_allowed = match (item, is_there) {
            _ if is_fluxs && self.config.resource == Resource::BootstrapGit => false,
            // Nothing is promised of a Flux that is not ours.
            (Content::FluxsNamespace, true) => self.referee.is_held_by_our_state(0) && self.clusters.len() == 1,
            (Content::OldFlux, true) => is_freshly_applied && self.clusters.len() == 1,
            (Content::FluxsNamespace, false) => !self.content.contains(&Content::OldFlux),
            (Content::OldFlux, false) => false,
            _ => true,
        };
        if !is_allowed {
            return;
        }
        if !self.content.remove(&item) {
            self.content.insert(item);
        }
        if item == Content::OldFlux {
            self.git.repository.commit("main", &OLD_FILES.map(|path| (path, Vec::new())));
        }
        let committed = content::commit(&self.git.repository, &self.content);
        let removed = &std::mem::replace(&mut self.committed, committed) - &self.committed;
        self.referee.given_up = &self.referee.given_up - &self.committed;
        if is_fluxs && is_there && self.home() == "flux-system" {
            self.settle();
            self.referee.after_safe_act();
        } else {
            self.referee.given_up.extend(removed);
            self.after_users_act();
        }
    }

    fn let_in(&mut self, other: Other) {
        let (home, api) = (self.home(), self.cluster().api.clone());
        let flux = |namespace: &str| releases::as_the_cli_installs(namespace, self.history.has_real_controllers);
        let stands = |namespace: &str| api.get(&format!("Namespace/{namespace}")).map(|it| !is_terminating(&it));
        let has_taken_over = match other {
            Other::FluxCli => others::install(&api, &flux(&home)),
            Other::Operator => stands(&home) == Some(true) && others::install(&api, &others::flux_instance(&home)),
            // It is how a history may begin, since over any other Flux two roots would sync one path.
            Other::FluxBootstrap if self.report.played == 1 => {
                let (flux, sync) = (flux(&home), releases::sync_of_the_cli(&self.config.git_url));
                self.git.repository.commit("main", &[(OLD_FILES[0], flux.clone()), (OLD_FILES[1], sync.clone())]);
                self.content.insert(Content::OldFlux);
                others::install(&api, &[flux, sync].concat())
            }
            Other::FluxBootstrap => false,
            Other::SecondFlux => {
                let confined = json!(flux("second")).to_string().replace("namespaces=true", "namespaces=false");
                others::install(&api, items(&serde_json::from_str(&confined).unwrap()));
                false
            }
        };
        if has_taken_over {
            self.referee.note_takeover(self.current);
        }
        self.after_users_act();
    }

    /// The referee foresees whether a namespace can be deleted. At the end of a history that can be tried too.
    fn delete_namespace(&mut self) {
        let Some(key) = self.uninstalled_from.take().map(|name| format!("Namespace/{name}")) else { return };
        let api = &self.cluster().api;
        // It may be gone or going already.
        drop(api.on(Method::DELETE, &key, "", None));
        // Kubernetes waits this long before it empties a Namespace.
        thread::sleep(Duration::from_secs(5));
        if !holds_by(Instant::now() + Duration::from_secs(60), || !api.has(&key)) {
            let detail = format!("{key} hangs: {}", api.object(&key)["status"]);
            self.referee.violations.push(Check::CleanEnd.broken(detail));
        }
        tally::count("namespaces deleted after a destroy");
    }

    fn add_cluster(&mut self) {
        let cluster = pool::lease();
        cluster.world.fetch_from(&self.git.repository);
        cluster.world.pods_stop_after(STOP_DELAY);
        if self.history.has_real_controllers {
            cluster.world.run_real_controllers();
        }
        self.referee.watch(&cluster);
        self.clusters.push(cluster);
    }

    fn after_users_act(&mut self) {
        self.settle();
        self.referee.after_users_act();
    }

    pub(super) fn settle(&mut self) {
        if !self.clusters.iter().all(|cluster| settle(&cluster.api)) {
            self.report.transcript += "Flux did not come to rest.\n";
            tally::count("steps after which Flux did not come to rest");
        }
    }

    pub(super) fn cluster(&self) -> &Cluster {
        &self.clusters[self.current]
    }

    /// Gives the address and the attributes of the bootstrap resource in state.
    pub(super) fn stored(&self) -> Option<(String, Value)> {
        let state: Value = serde_json::from_str(&self.workspace.folder.read("terraform.tfstate")).ok()?;
        let is_ours = |it: &&Value| text(&it["type"]).starts_with("flux_bootstrap") && it["instances"][0].is_object();
        let resource = items(&state["resources"]).iter().rfind(is_ours)?;
        let address = format!("{}.{}", text(&resource["type"]), text(&resource["name"]));
        Some((address, resource["instances"][0]["attributes"].clone()))
    }

    /// Gives the namespace in which Flux is, or else is to be.
    pub(super) fn home(&self) -> String {
        self.stored().map_or(self.config.namespace().into(), |(_, state)| text(&state["namespace"]).into())
    }
}
