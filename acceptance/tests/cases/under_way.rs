//! A sync that is under way when a run begins. A webhook that never answers holds one of Flux's writes back, so that the
//! write would land after ours.

use std::{
    io::{ErrorKind, Read},
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use acceptance::{
    Cluster, Outcome, Workspace, eventually,
    fixtures::{config_map, kustomization, object},
    git_host::GitHost,
    history::releases::sync_of_the_cli,
    holds_by, is_terminating,
    proxy::{Answer, Proxy, Seen},
    text,
};
use serde_json::{Value, json};

use crate::{
    adoption::install_with_kubectl,
    git,
    sync::{ROOT, sync},
};

const SOURCE: &str = "GitRepository/flux-system/flux-system";
const CHILD: &str = "Kustomization/flux-system/child";

case! {
    fn an_adoption_lets_it_end() {
        adoption(&Race::start(false));
    }

    #[needs(controllers)]
    fn an_adoption_lets_it_end_with_real_controllers() {
        adoption(&Race::start(true));
    }

    #[needs(long_run)]
    fn an_adoption_lets_a_first_sync_end() {
        adoption_before_the_first_sync(&Race::start(false));
    }

    #[needs(controllers)]
    fn an_adoption_lets_a_first_sync_end_with_real_controllers() {
        adoption_before_the_first_sync(&Race::start(true));
    }

    #[needs(long_run)]
    fn a_root_that_has_yet_to_sync_is_protected_though_no_sync_is_declared() {
        let race = Race::start(false);
        race.install_with_the_first_sync_to_come();
        race.workspace.bootstrap("adopt = true").apply();
        for key in [ROOT, SOURCE] {
            let annotations = race.cluster.api.object(key)["metadata"]["annotations"].take();
            assert_eq!(annotations["kustomize.toolkit.fluxcd.io/prune"], "disabled", "{key}");
        }
        race.workspace.assert_settled();
    }

    #[needs(long_run, releases)]
    fn a_move_in_git_lets_it_end() {
        move_in_git(&Race::start(false));
    }

    #[needs(controllers, releases)]
    fn a_move_in_git_lets_it_end_with_real_controllers() {
        move_in_git(&Race::start(true));
    }

    #[needs(long_run)]
    fn a_drain_lets_it_end() {
        drain(&Race::start(false));
    }

    #[needs(controllers)]
    fn a_drain_lets_it_end_with_real_controllers() {
        drain(&Race::start(true));
    }

    #[needs(long_run)]
    fn a_drain_that_was_stopped_after_suspending_lets_it_end() {
        let race = Race::start(false);
        race.install_a_child();
        let mark = json!({ "terraform-provider-flux/suspended-for-drain": "true" });
        let suspension = json!({ "metadata": { "annotations": mark }, "spec": { "suspend": true } });
        race.cluster.api.patch(ROOT, suspension);
        race.proxy.take();
        race.workspace.destroy();
        let writes = race.proxy.take();
        let asked = writes.iter().position(|seen| seen.is_write() && seen.body.contains("requestedAt"));
        let deleted = writes.iter().position(|seen| seen.is("DELETE", "/kustomizations/child"));
        assert!(asked.is_some() && asked < deleted, "the root was asked at {asked:?}, the child deleted at {deleted:?}");
    }

    #[needs(long_run, releases)]
    fn what_it_puts_back_after_the_wait_has_run_out_shows_as_drift() {
        let race = Race::start(false);
        race.install_in_git();
        race.stop_the_controller_in_a_sync();
        race.use_branch("next");
        // The source is asked to fetch after the provider's apply of it, and before the root is resumed.
        let api = race.cluster.api.clone();
        race.proxy.answer(move |seen| {
            if seen.is("PATCH", "/gitrepositories/flux-system") && seen.body.contains("requestedAt") {
                api.patch(SOURCE, json!({ "spec": { "ref": { "branch": "main" } } }));
            }
            Answer::Pass
        });
        race.workspace.apply().says(&["may still be syncing"]);
        assert_eq!(race.cluster.api.object(SOURCE)["spec"]["ref"]["branch"], "main");
        race.workspace.plan().says(&["drifted"]);
    }

    #[needs(long_run)]
    fn one_that_a_dead_controller_left_in_the_status_draws_a_warning() {
        let race = Race::start(false);
        race.install_from_git();
        race.stop_the_controller_in_a_sync();
        race.configure_adoption().apply().says(&["Kustomization/flux-system/flux-system may still be syncing"]);
        race.workspace.assert_settled();
    }
}

fn adoption(race: &Race) {
    race.install_from_git();
    race.configure_adoption();
    race.run("apply", SOURCE, |source| source["spec"]["interval"] == "3m");
    race.workspace.assert_settled();
}

fn adoption_before_the_first_sync(race: &Race) {
    race.install_with_the_first_sync_to_come();
    race.configure_adoption();
    race.run("apply", SOURCE, |source| source["spec"]["interval"] == "3m");
    race.workspace.assert_settled();
}

fn move_in_git(race: &Race) {
    race.install_in_git();
    race.use_branch("next");
    race.run("apply", SOURCE, |source| source["spec"]["ref"]["branch"] == "next");
    assert_eq!(race.cluster.api.object(SOURCE)["spec"]["ref"]["branch"], "next");
    race.workspace.assert_settled();
}

fn drain(race: &Race) {
    race.install_a_child();
    race.run("destroy", CHILD, |child| child.is_null() || is_terminating(child));
    assert!(!race.cluster.api.has("ConfigMap/default/of-child"));
}

struct Race {
    cluster: Cluster,
    host: GitHost,
    /// The provider's requests go through it.
    proxy: Proxy,
    workspace: Workspace,
}

impl Race {
    fn start(has_real_controllers: bool) -> Self {
        let (cluster, host) = (Cluster::start(), GitHost::start());
        cluster.world.fetch_from(&host.repository);
        if has_real_controllers {
            cluster.world.run_real_controllers();
        }
        let proxy = Proxy::before(&cluster);
        Self { workspace: proxy.workspace(), cluster, host, proxy }
    }

    /// Installs a Flux that applies its own source and root.
    fn install_from_git(&self) {
        self.install_with_the_first_sync_to_come();
        let api = &self.cluster.api;
        api.patch(ROOT, json!({ "spec": { "suspend": null } }));
        eventually("Flux manages itself", || api.object(ROOT)["status"]["inventory"].is_object());
    }

    /// The root is suspended, so no object has the labels that its sync gives.
    fn install_with_the_first_sync_to_come(&self) {
        install_with_kubectl(&self.cluster);
        let mut own = sync_of_the_cli(&self.host.repository.url);
        self.host.repository.commit("main", &[("eu/all.yaml", own.clone())]);
        own[1]["spec"]["suspend"] = true.into();
        own.iter().for_each(|object| drop(self.cluster.api.apply(object)));
    }

    /// Installs `flux_bootstrap_git` on the branch `main`.
    fn install_in_git(&self) {
        self.host.repository.commit("main", &[("eu/all.yaml", vec![config_map("default", "of-root")])]);
        self.use_branch("main");
        self.workspace.write(&git::resource("path = \"eu\"\nversion = \"v2.8.8\"")).apply();
    }

    fn use_branch(&self, branch: &str) {
        let mut settings = crate::overrides::settings(&self.host);
        settings["branch"] = branch.into();
        self.workspace.set_provider(&format!("kubernetes = {{ host = {:?} }}\ngit = {settings}", self.proxy.url));
    }

    /// Installs a Flux that is to be drained, and whose root has a child.
    fn install_a_child(&self) {
        let files = [
            ("eu/all.yaml", vec![kustomization("flux-system", "child", json!({}))]),
            ("child/all.yaml", vec![config_map("default", "of-child")]),
        ];
        self.host.repository.commit("main", &files);
        let root = sync(json!({ "url": self.host.repository.url, "path": "eu" }));
        self.workspace.bootstrap(&(root + "on_destroy = \"drain\"")).apply();
        eventually("the child has deployed", || self.cluster.api.has("ConfigMap/default/of-child"));
    }

    fn stop_the_controller_in_a_sync(&self) {
        let api = &self.cluster.api;
        api.delete("Deployment/flux-system/kustomize-controller");
        eventually("the controller has gone", || api.keys("Pod", "app=kustomize-controller").is_empty());
        let mut conditions = api.object(ROOT)["status"]["conditions"].take();
        (conditions[0]["type"], conditions[0]["reason"]) = ("Reconciling".into(), "Progressing".into());
        api.set_status(ROOT, json!({ "conditions": conditions }));
    }

    fn configure_adoption(&self) -> &Workspace {
        let root = sync(json!({ "url": self.host.repository.url, "path": "eu", "interval": "3m" }));
        self.workspace.bootstrap(&(root + "adopt = true"))
    }

    /// Runs the command while Flux is writing the object at `key`, which the command must not change until Flux is done.
    fn run(&self, command: &str, key: &str, is_changed: impl Fn(&Value) -> bool) -> Outcome {
        // The sync begins only at the provider's first write, since the API server does not wait long for a webhook.
        let may_write = Arc::new(AtomicBool::new(false));
        let seen_by_proxy = may_write.clone();
        self.proxy.answer(move |seen| {
            eventually("the provider may write", || !seen.is_change() || seen_by_proxy.load(Ordering::SeqCst));
            Answer::Pass
        });
        self.proxy.take();
        let running = self.workspace.start(&[command, "-auto-approve"]);
        eventually("the provider is about to write", || self.proxy.take().iter().any(Seen::is_change));
        let mut held_write = self.hold_a_write_to(key);
        may_write.store(true, Ordering::SeqCst);

        let live = |key| self.cluster.api.get(key).unwrap_or_default();
        let has_changed = holds_by(Instant::now() + Duration::from_secs(7), || is_changed(&live(key)));
        assert!(!(has_changed && is_open(&mut held_write)), "{key} was changed while Flux was still writing it");
        drop(held_write);
        running.finish().succeeds().never_says(&["may still be syncing"])
    }

    /// Gives the API server's call to the webhook. The write goes through once that is closed.
    fn hold_a_write_to(&self, key: &str) -> TcpStream {
        let (api, listener) = (&self.cluster.api, TcpListener::bind("127.0.0.1:0").unwrap());
        listener.set_nonblocking(true).unwrap();
        api.apply(&webhook(&api.object(key), &format!("https://{}", listener.local_addr().unwrap())));
        let mut call = None;
        // A webhook takes a moment to come into force, and Flux writes only what has drifted.
        eventually("Flux is writing", || {
            api.patch(key, json!({ "spec": { "interval": "7m" } }));
            let request = json!({ "reconcile.fluxcd.io/requestedAt": fastrand::u64(..).to_string() });
            // A root that was installed suspended has never synced, so resuming it here starts its first sync.
            api.patch(ROOT, json!({ "metadata": { "annotations": request }, "spec": { "suspend": null } }));
            holds_by(Instant::now() + Duration::from_secs(2), || {
                call = listener.accept().ok();
                call.is_some()
            })
        });
        call.unwrap().0
    }
}

/// It is called for kustomize-controller's applies of one object, and for no dry run.
fn webhook(guarded: &Value, url: &str) -> Value {
    let resource = if guarded["kind"] == "GitRepository" { "gitrepositories" } else { "kustomizations" };
    let is_fluxs_write = format!(
        "request.userInfo.username.endsWith(':kustomize-controller') && !request.dryRun && request.name == {:?} \
         && object.spec != oldObject.spec",
        text(&guarded["metadata"]["name"])
    );
    let webhook = json!({
        "name": "slow.test.example", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "rules": [{ "apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": [resource] }],
        "matchConditions": [{ "name": "flux", "expression": is_fluxs_write }],
        "clientConfig": { "url": url }, "failurePolicy": "Ignore", "timeoutSeconds": 30,
    });
    object("ValidatingWebhookConfiguration/slow", json!({ "webhooks": [webhook] }))
}

/// On a busy machine the API server may have given up, and then Flux's write has landed.
fn is_open(call: &mut TcpStream) -> bool {
    call.set_nonblocking(true).unwrap();
    call.read_to_end(&mut Vec::new()).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}
