//! A faulty gateway in front of a create, a refresh, a gate and a destroy, for a random stretch of each.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use acceptance::{
    Cluster, Outcome, Workspace, eventually,
    fixtures::{deployment, kustomization},
    key_of,
    proxy::{Answer, Proxy},
    throughout,
};
use serde_json::json;

use crate::{
    Generated,
    gate::{ROOT_OBJECT, wait},
    needs,
    promises::seed,
    sync::{ROOT, URL, sync},
};

const TIMEOUTS: &str = "timeouts = { create = \"40s\", read = \"40s\", update = \"40s\", delete = \"40s\" }\n";
const CREDENTIAL: &str = "Secret/flux-system/flux-system";
const NOT_AN_API_SERVER: &str = "not from a Kubernetes API server";

#[derive(Clone, Copy, Debug)]
enum Fault {
    Refusal(u16),
    Html,
    Reset,
    CutShort,
}

const FAULTS: [Fault; 7] = [
    Fault::Refusal(404),
    Fault::Html,
    Fault::Refusal(403),
    Fault::Refusal(429),
    Fault::Refusal(502),
    Fault::Reset,
    Fault::CutShort,
];

impl Fault {
    /// A refusal is the gateway's own page, or looks like one of the API server's.
    fn answer(self, is_disguised: bool) -> Answer {
        match self {
            Self::Refusal(code) if is_disguised => {
                Answer::Json(code, json!({ "kind": "Status", "message": code.to_string() }))
            }
            Self::Refusal(code) => Answer::Plain(code, "refused"),
            Self::Html => Answer::Typed("text/html".into(), b"<html>Sign in</html>\n".to_vec()),
            Self::Reset => Answer::Reset,
            Self::CutShort => Answer::CutShort,
        }
    }

    /// A run that fails must say one of these.
    fn causes(self) -> Vec<String> {
        match self {
            Self::Refusal(code) => vec![format!(": {code}")],
            Self::Html => vec![NOT_AN_API_SERVER.into()],
            Self::Reset => vec!["Cannot reach".into()],
            // What is cut may be a refusal, or a watch.
            Self::CutShort => vec![NOT_AN_API_SERVER.into(), ": 404".into(), "a watch broke off".into()],
        }
    }
}

struct Gateway {
    proxy: Proxy,
    random: fastrand::Rng,
    /// The runs take the faults in turn, so that seven seeds in a row give each run each fault.
    turn: usize,
}

impl Gateway {
    /// Gives whether the run has succeeded. The fault begins at one of its first `requests`, and lasts for a moment or to
    /// the run's end. `run` is given the number of faulty answers so far.
    fn in_front_of(&mut self, requests: usize, run: impl FnOnce(&AtomicUsize) -> Outcome) -> bool {
        let (fault, is_disguised, first) =
            (FAULTS[self.turn % FAULTS.len()], self.random.bool(), self.random.usize(..requests));
        let length =
            if self.random.u8(..3) == 0 { Duration::MAX } else { Duration::from_millis(self.random.u64(1..3000)) };
        self.turn += 1;
        let (count, began, faulty) = (AtomicUsize::new(0), OnceLock::new(), Arc::new(AtomicUsize::new(0)));
        let counted = faulty.clone();
        self.proxy.answer(move |_| {
            if count.fetch_add(1, SeqCst) < first || began.get_or_init(Instant::now).elapsed() > length {
                return Answer::Pass;
            }
            counted.fetch_add(1, SeqCst);
            fault.answer(is_disguised)
        });
        let outcome = run(&faulty);
        self.proxy.answer(|_| Answer::Pass);
        let story = format!("{fault:?} from request {first} for {length:?} ended with {:?}", outcome.code);
        println!("{story}");
        assert!(faulty.load(SeqCst) > 0, "{story}, and never met the fault");
        let has_succeeded = outcome.code == Some(0);
        assert!(has_succeeded || fault.causes().iter().any(|cause| outcome.has(cause)), "{story}:\n{}", outcome.text);
        has_succeeded
    }
}

pub fn generated() -> Vec<Generated> {
    let seeds = if needs::long_run().is_ok() { 10 * FAULTS.len() } else { FAULTS.len() };
    let case = |seed| Generated::new(format!("client::gateway::seed_{seed:03}"), &[], move || play(seed));
    (seed()..seed() + seeds as u64).map(case).collect()
}

fn play(seed: u64) {
    let cluster = Cluster::start();
    let (workload, late) = (deployment("default", "web"), deployment("default", "late"));
    cluster.world.commit("./apps", vec![workload.clone(), kustomization("flux-system", "late", json!({}))]);
    let mut gateway =
        Gateway { proxy: Proxy::before(&cluster), random: fastrand::Rng::with_seed(seed), turn: seed as usize };
    let (flux, gate) = (gateway.proxy.workspace(), gateway.proxy.workspace());
    flux.bootstrap(
        &(sync(json!({ "url": URL, "path": "apps", "credentials_wo": { "password": "a-password" } })) + TIMEOUTS),
    );

    if !gateway.in_front_of(110, |_| flux.try_apply()) {
        cluster.shorten_leases();
        flux.apply();
    }
    assert!(cluster.api.has(ROOT) && cluster.api.has(CREDENTIAL) && cluster.controller_pods().len() == 7);
    flux.assert_settled().never_says(&["Warning"]);
    let (uid, objects) = (cluster.api.meta(&key_of(&workload), "uid"), flux.attribute("objects"));

    gateway.in_front_of(35, |_| flux.run(&["apply", "-refresh-only", "-auto-approve"]));
    assert_eq!(flux.attribute("objects"), objects);
    flux.assert_settled();

    gate.write(&wait(&format!("{ROOT_OBJECT}\ndescendants = true\n{TIMEOUTS}")));
    if !gateway.in_front_of(8, |faulty| pass_gate(&cluster, &gate, faulty, &late)) {
        gate.apply();
    }
    assert!(cluster.api.has(&key_of(&late)));

    if !gateway.in_front_of(300, |_| flux.try_destroy()) {
        assert_eq!(flux.instances().len(), 1);
        cluster.shorten_leases();
        flux.destroy();
    }
    cluster.assert_no_flux();
    assert!(!cluster.api.has(CREDENTIAL) && cluster.api.keys("ValidatingAdmissionPolicy", "").is_empty());
    assert_eq!(cluster.api.meta(&key_of(&workload), "uid"), uid);
}

/// A child of the root fails until the fault has begun, and the gate must stay shut for as long.
fn pass_gate(cluster: &Cluster, gate: &Workspace, faulty: &AtomicUsize, workload: &serde_json::Value) -> Outcome {
    let mut running = gate.start(&["apply", "-auto-approve"]);
    eventually("the fault begins", || faulty.load(SeqCst) > 0 || !running.is_running());
    throughout(4, "the gate stays shut", || !running.printed().contains("Creation complete"));
    cluster.world.commit("./late", vec![workload.clone()]);
    running.finish()
}
