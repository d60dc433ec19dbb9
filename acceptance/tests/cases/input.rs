//! Bad input, and good input in awkward forms.

use std::fs;

use acceptance::{Cluster, proxy::Proxy, tools};

use crate::{
    install::manifests,
    render::{applied, as_kubectl_reads},
};

const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n";

case! {
    fn bad_input_is_named_before_any_request() {
        let server = Proxy::alone();
        let workspace = server.workspace();
        let second = |text: &str| manifests(&[MAP, text]);
        let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: helm-controller}}";
        let cases: [(String, &[&str]); 13] = [
            (second("# note\n---\nkind: A\n  oops: [\n"), &["manifests[1], document 1, line 4", "not valid YAML"]),
            (second("apiVersion: v1\nkind: A\nmetadata: {name: a}\n---\napiVersion: v1\n"), &["manifests[1], document 2, line 5", "no kind"]),
            (second("apiVersion: v1\nkind: ConfigMap\n"), &["manifests[1], document 1, line 1", "no metadata.name"]),
            (second("apps/web.yaml"), &["manifests[1]", "not a Kubernetes object"]),
            (second(MAP), &["manifests[1], document 1, line 1: ConfigMap/flux-system/a is already in manifests[0], document 1"]),
            (second(account), &["manifests[1], document 1, line 1", "helm-controller is already in manifests_source, document"]),
            (r#"components = ["sauce-controller"]"#.into(), &["components: \"sauce-controller\" is unknown", "source-controller"]),
            (r#"version = "latest""#.into(), &["version: \"latest\" is not a release", "v2.8.8"]),
            (r#"namespace = "Flux_System""#.into(), &["namespace: \"Flux_System\" is not a valid name"]),
            (r#"timeouts = { create = "ten" }"#.into(), &["timeouts.create: \"ten\" is not a positive duration"]),
            (r#"log_level = "debug""#.into(), &["log_level: manifests_source is already rendered, with \"info\""]),
            (r#"version = "v2.7.5""#.into(), &["version: manifests_source is already rendered, with v2.8.8"]),
            (r#"namespace = "other""#.into(), &["namespace: manifests_source is rendered for \"flux-system\""]),
        ];
        for (body, phrases) in cases {
            workspace.bootstrap(&body).try_apply().fails(phrases);
        }
        let with_password = format!("{}/releases", server.url.replace("//", "//user:hunter2@"));
        workspace.bootstrap_from(&with_password, "").try_apply().fails(&["manifests_source: credentials"]).never_says(&["hunter2"]);
        assert!(server.take().is_empty());
    }

    #[needs(releases)]
    fn a_bad_release_is_named_before_any_request() {
        let server = Proxy::alone();
        let workspace = server.workspace();
        workspace.release("version = \"2.8.99\"").try_apply().fails(&["version: there is no Flux v2.8.99"]);
        let page = Proxy::serving_folder(tools::releases());
        workspace.bootstrap_from(&page.url, "version = \"2.8.99\"").try_apply().fails(&["version: there is no Flux v2.8.99"]);
        let too_early = "version = \"2.4.0\"\ncomponents_extra = [\"source-watcher\"]";
        workspace.release(too_early).try_apply().fails(&["components_extra: Flux v2.4.0 has no source-watcher"]);

        let file = |version, name| fs::read(format!("{}/download/{version}/{name}", tools::releases())).unwrap();
        workspace.folder.write("page/download/v2.8.8/flux_2.8.8_checksums.txt", file("v2.8.8", "flux_2.8.8_checksums.txt"));
        workspace.folder.write("page/download/v2.8.8/manifests.tar.gz", file("v2.7.5", "manifests.tar.gz"));
        workspace.bootstrap_from("page", "").try_apply().fails(&["manifests_source:", "manifests.tar.gz has the checksum"]);
        assert!(server.take().is_empty());
    }

    fn yaml_is_read_as_kubectl_reads_it() {
        let scalars = "0644 0o17 0x1F 0b11 08 -012 +1 1_000 1__0 1_0.5 1e3 1e999 1. .5 1.10 1:30 2026-01-02 yes No y N oN tRUE ~ null \
                       '0644' \"yes\" = 0x -.5 +.inf0 inf nan 9223372036854775807";
        let listed: String = scalars.split_whitespace().map(|scalar| format!("    - {scalar}\n")).collect();
        let widget = |name: &str| format!("apiVersion: test.example/v1\nkind: Widget\nmetadata:\n  name: {name}\n  namespace: default\n");
        let json = |name: &str| format!("{{\n\t\"apiVersion\": \"test.example/v1\", \"kind\": \"Widget\",\n\t\"metadata\": {{\"name\": \"{name}\", \"namespace\": \"default\"}}\n}}\n");
        let texts = [
            format!("{}spec:\n  scalars:\n{listed}  yes: 1\n  12: 2\n  twice: 1\n  twice: 2\n  text: !!str 12\n", widget("scalars")),
            format!("{}spec:\n  base: &base {{a: 1, b: 1}}\n  after:\n    <<: *base\n    b: 2\n  many:\n    <<: [{{a: 3}}, *base]\n", widget("merges")),
            format!("\u{feff}{}spec:\n  block: |\n    one\n    two\n  folded: >\n    a\n    b\n", widget("windows")).replace('\n', "\r\n"),
            format!("---\n# only a comment\n---\n\n--- # next\n{}...\n---\n", widget("sparse")),
            format!("apiVersion: v1\nkind: List\nitems:\n- {}", widget("listed").replace('\n', "\n  ")),
            json("first") + &json("second"),
        ];
        let cluster = Cluster::start();
        cluster.run("kubectl", &["apply", "-f", &cluster.folder.write("crd.yaml", crate::install::WIDGETS)]);
        let proxy = Proxy::before(&cluster);
        proxy.workspace().bootstrap(&manifests(&texts.each_ref().map(String::as_str))).apply();
        let mut ours = applied(&proxy);
        ours.retain(|key, _| key.starts_with("Widget/"));
        assert_eq!(ours["Widget/default/scalars"]["spec"]["scalars"][0], 420);
        crate::render::assert_same(&ours, &texts.iter().flat_map(|text| as_kubectl_reads(text)).collect());
    }
}
