//! `flux_prerequisite`, with a small chart of our own that the real Helm renders.

mod handover;
mod keeping;
mod waits;

use acceptance::{Cluster, Workspace, process::output, tools};

const AGENT: &str = "DaemonSet/net/agent";
const SETTINGS: &str = "ConfigMap/net/settings";
const LEGACY: &str = "ConfigMap/net/legacy";
const POOL: &str = "Pool/pods";
const KEYS: &str = "Secret/net/keys";
const HOOK: &str = "ConfigMap/net/at-pre-install";

fn chart() -> String {
    tools::project().join("acceptance/charts/network").display().to_string()
}

/// `values` are as `--set` takes them.
fn render(values: &str) -> String {
    let options = ["--namespace", "net", "--include-crds", "--set", values];
    output(tools::command("helm").args(["template", "network", &chart()]).args(options))
}

/// The rendering comes from an ephemeral variable, so only the provider could store it.
fn declare(handed_to: &str, more: &str) -> String {
    format!(
        "variable \"rendering\" {{ ephemeral = true }}\nresource \"flux_prerequisite\" \"network\" {{\n\
         manifests_wo = [var.rendering, \"\"]\nhanded_to = {handed_to:?}\nnamespace = \"net\"\n{more}\n}}\n"
    )
}

fn give(workspace: &Workspace, rendering: &str) {
    workspace.set_variable("TF_VAR_rendering", rendering);
}

fn cluster_with_a_node() -> Cluster {
    let cluster = Cluster::without_network();
    cluster.add_node();
    cluster
}

/// Gives a workspace that has HashiCorp's Helm provider too.
fn with_helm(program: &str, cluster: &Cluster) -> Workspace {
    let (workspace, settings) =
        (Workspace::empty(program), format!("kubernetes = {{ config_path = {:?} }}", cluster.kubeconfig));
    let required = "flux = { source = \"terraform.local/flux/flux\" }\nhelm = { source = \"registry.terraform.io/hashicorp/helm\" }";
    workspace.folder.write(
        "versions.tf",
        format!("terraform {{\nrequired_providers {{\n{required}\n}}\n}}\nprovider \"helm\" {{\n{settings}\n}}\n"),
    );
    workspace.set_provider(&settings);
    workspace.run(&["init"]).succeeds();
    workspace
}

/// Gives the arguments that `helm_release` and `helm_template` share. With keys, either would store them in state.
fn chart_arguments() -> String {
    format!("name = \"network\"\nnamespace = \"net\"\nchart = {:?}\nvalues = [\"hasKeys: false\"]", chart())
}

fn rendered_by_the_helm_provider(handed_to: &str) -> String {
    format!(
        "data \"helm_template\" \"network\" {{\n{}\ninclude_crds = true\n}}\nresource \"flux_prerequisite\" \"network\" {{\n\
         manifests_wo = [data.helm_template.network.manifest]\nhanded_to = {handed_to:?}\nnamespace = \"net\"\n}}\n",
        chart_arguments()
    )
}
