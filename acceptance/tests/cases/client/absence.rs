//! Only the API server's own word shows that something is gone.

use std::{
    collections::BTreeSet,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use acceptance::{
    Cluster, Workspace,
    fixtures::INVENTORY,
    proxy::{Answer, Proxy},
};
use serde_json::json;

use super::plain_404;
use crate::sync::{URL, sync};

fn installed(more: &str) -> (Cluster, Proxy, Workspace) {
    let cluster = Cluster::start();
    let proxy = Proxy::before(&cluster);
    let workspace = proxy.workspace();
    workspace.bootstrap(&(sync(json!({ "url": URL, "credentials_wo": { "password": "a-password" } })) + more)).apply();
    (cluster, proxy, workspace)
}

case! {
    fn a_destroy_does_not_take_a_gateways_404_for_a_deletion() {
        let (cluster, proxy, workspace) = installed("");
        let has_begun = AtomicBool::new(false);
        proxy.answer(move |seen| {
            let is_first = seen.is("DELETE", "/customresourcedefinitions/");
            if has_begun.fetch_or(is_first, SeqCst) || is_first { plain_404() } else { Answer::Pass }
        });
        workspace.try_destroy().fails(&["404", "has not confirmed that anything is gone"]);
        assert_eq!(workspace.instances().len(), 1);

        proxy.answer(|_| Answer::Pass);
        workspace.destroy();
        cluster.assert_no_flux();
        assert!(!cluster.api.has("Secret/flux-system/flux-system"));
    }

    fn a_refresh_drops_nothing_for_a_404_that_the_api_server_does_not_confirm() {
        let (_cluster, proxy, workspace) = installed("deletion_protection = true");
        let before = workspace.attribute("objects");
        // The gateway has lost every route but the first, or one group's with its discovery, or one kind's alone.
        for lost in ["/api", "/apis/kustomize.toolkit.fluxcd.io", "/gitrepositories/"] {
            proxy.answer(move |seen| match seen.path.contains(lost) && !seen.path.ends_with("/kube-system") {
                true if lost.ends_with('/') => Answer::Json(404, json!({ "kind": "Status", "reason": "NotFound", "message": "404" })),
                true => plain_404(),
                false => Answer::Pass,
            });
            workspace.run(&["apply", "-refresh-only", "-auto-approve"]).fails(&["has not confirmed that anything is gone"]);
            assert_eq!(workspace.attribute("objects"), before, "{lost}");
        }
    }

    fn a_gateways_403_is_not_taken_for_a_right_that_we_can_do_without() {
        let (cluster, proxy, workspace) = installed("");
        workspace.run(&["plan", "-destroy", "-out=saved"]).succeeds();
        // The first read of the inventory and of the guard is refused. An identity that may not read them leaves them.
        let refused = Mutex::new(BTreeSet::new());
        proxy.answer(move |seen| {
            let is_optional = seen.method == "GET" && (seen.path.ends_with(INVENTORY) || seen.path.contains("/validatingadmission"));
            if is_optional && refused.lock().unwrap().insert(seen.path.clone()) { Answer::Plain(403, "Forbidden") } else { Answer::Pass }
        });
        workspace.run(&["apply", "saved"]).succeeds();
        cluster.assert_no_flux();
        assert_eq!(cluster.api.keys("ValidatingAdmissionPolicy", ""), Vec::<String>::new());
    }

    fn a_404_about_another_object_is_no_deletion() {
        let (cluster, proxy, workspace) = installed("");
        let other = json!({ "kind": "Status", "reason": "NotFound", "message": "no parameters", "details": { "name": "limits" } });
        proxy.answer(move |seen| if seen.is("DELETE", "/secrets/flux-system") { Answer::Json(404, other.clone()) } else { Answer::Pass });
        workspace.try_destroy().fails(&["Cannot delete Secret/flux-system/flux-system: no parameters"]);
        assert!(cluster.api.has("Secret/flux-system/flux-system"));
    }
}
