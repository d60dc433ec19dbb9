//! The data source `flux_release`, and `manifests_sha256`.

use std::fs;

use acceptance::{
    Cluster, Workspace,
    forge::{Forge, PASSWORD, USER},
    process::output,
    proxy::{Answer, Proxy},
    tools,
};
use serde_json::json;

fn ask<'a>(workspace: &'a Workspace, source: &str, constraint: &str) -> &'a Workspace {
    workspace.write(&format!(
        "data \"flux_release\" \"this\" {{\nmanifests_source = {source:?}\nconstraint = {constraint:?}\n}}\n\
         output \"version\" {{ value = data.flux_release.this.version }}"
    ))
}

#[track_caller]
fn assert_finds(workspace: &Workspace, source: &str, constraint: &str, version: &str) {
    ask(workspace, source, constraint).plan().succeeds().says(&[&format!("version = {version:?}")]);
}

/// Plays a release page at `/flux2/releases` with the real releases, and answers one more path with a listing.
fn release_page(path: &'static str, listing: Vec<u8>) -> (Proxy, String) {
    let server = Proxy::alone();
    server.answer(move |seen| {
        if seen.path == path {
            return Answer::Body(listing.clone());
        }
        let file = format!("{}{}", tools::releases(), seen.path.trim_start_matches("/flux2/releases"));
        fs::read(file).map_or(Answer::Status(404), Answer::Body)
    });
    let url = format!("{}/flux2/releases", server.url);
    (server, url)
}

#[derive(Clone, Copy, PartialEq)]
enum Paging {
    /// As older Quay, it ignores `last`.
    ByLinkAlone,
    /// As ECR, it takes as `last` only a token from its own link.
    ByToken,
    InOnePageOrByToken,
    /// It sends no link, and fewer tags than were asked for.
    ByLastTag,
}

/// Plays a registry that has the same archive under each of its tags, and gives one tag in a page.
fn registry(paging: Paging, archive: Vec<u8>) -> Proxy {
    const TAGS: [&str; 3] = ["v2.6.4", "v2.7.5", "v2.8.8"];
    let (server, digest) = (Proxy::alone(), format!("sha256:{}", tools::sha256(&archive)));
    let layer = json!({ "mediaType": "application/vnd.cncf.flux.content.v1.tar+gzip", "digest": digest, "size": archive.len() });
    server.answer(move |seen| {
        if seen.path.contains("/blobs/") {
            return Answer::Body(archive.clone());
        } else if !seen.path.contains("/tags/list") {
            return Answer::Json(200, json!({ "schemaVersion": 2, "config": layer, "layers": [layer] }));
        }
        let parameter = |name: &str| seen.path.split(['?', '&']).find_map(|pair| pair.strip_prefix(name));
        let (page, link) = match (paging, parameter("last=")) {
            (Paging::InOnePageOrByToken, None) => return Answer::Json(200, json!({ "name": "flux", "tags": TAGS })),
            (Paging::ByLinkAlone, _) => (parameter("next_page=").map_or(0, |page| page.parse().unwrap()), "next_page="),
            (Paging::ByLastTag, last) => (TAGS.iter().filter(|tag| Some(**tag) <= last).count(), ""),
            (_, None) => (0, "last=token-"),
            (_, Some(last)) => match last.strip_prefix("token-") {
                Some(page) => (page.parse().unwrap(), "last=token-"),
                None => {
                    return Answer::Json(
                        405,
                        json!({ "errors": [{ "code": "UNSUPPORTED", "message": "invalid token" }] }),
                    );
                }
            },
        };
        let body = json!({ "name": "flux", "tags": Vec::from_iter(TAGS.get(page)) });
        if link.is_empty() || page + 1 == TAGS.len() {
            return Answer::Json(200, body);
        }
        Answer::Linked(format!("</v2/flux/tags/list?{link}{}>; rel=\"next\"", page + 1), body)
    });
    server
}

case! {
    #[needs(releases)]
    fn the_newest_release_is_found_in_a_folder_and_on_a_release_page() {
        let workspace = Workspace::with_provider("terraform", "");
        assert_finds(&workspace, tools::releases(), "2.7.x", "v2.7.5");
        assert_finds(&workspace, tools::releases(), "", "v2.9.4");
        ask(&workspace, tools::releases(), "2.5.x").plan().fails(&["constraint: the source has no whole release that fits; it lists v2.2.3 to v2.9.4"]);
        ask(&workspace, tools::releases(), "newest").run(&["validate"]).fails(&["constraint: \"newest\" is not a range"]);

        // The real git advertises the tags. That of v2.8.9 has no release yet.
        let git = |arguments: &str| output(std::process::Command::new(acceptance::forge::forge_tool("git")).current_dir(&*workspace.folder).args(arguments.split(' ')));
        git("init --quiet");
        git("-c user.name=a -c user.email=a@example.com commit --allow-empty --message=first");
        ["v2.7.5", "v2.8.8", "v2.8.9", "v2.9.4", "v2.10.0-rc.1", "v0.41.2"].iter().for_each(|tag| drop(git(&format!("tag {tag}"))));
        let tags = git("upload-pack --stateless-rpc --advertise-refs .").into_bytes();
        let (_forge, url) = release_page("/flux2.git/info/refs?service=git-upload-pack", tags);
        assert_finds(&workspace, &url, "~> 2.8.0", "v2.8.8");

        let (_mirror, url) = release_page("/flux2/releases/download/", br#"<a href="../">..</a> <a href="v2.6.4/">v2.6.4/</a>"#.to_vec());
        assert_finds(&workspace, &url, "2.x", "v2.6.4");

        let (_plain, url) = release_page("/nothing", Vec::new());
        for source in [&url, &*tools::EXPORT, "oci://127.0.0.1:1/flux:v2.8.8"] {
            ask(&workspace, source, "2.x").plan().fails(&["manifests_source: this source cannot be listed"]);
        }
    }

    fn the_newest_release_is_found_in_a_registry() {
        let (forge, workspace) = (Forge::start(None), Workspace::with_provider("tofu", ""));
        let repository = format!("oci://{}/{USER}/flux", forge.web);
        let file = workspace.folder.write("artifact/gotk-components.yaml", fs::read(&*tools::EXPORT).unwrap());
        for tag in ["v2.8.10", "v2.8.8", "v2.9.0", "latest"] {
            let mut flux = tools::command("flux");
            flux.args(["push", "artifact", &format!("{repository}:{tag}"), "--path", &file, "--source=test", "--revision=test"]);
            output(flux.args(["--creds", &format!("{USER}:{PASSWORD}")]));
        }
        assert_finds(&workspace, &repository, "2.8.x", "v2.8.10");
    }

    fn nothing_is_applied_from_a_source_with_other_content() {
        let cluster = Cluster::start();
        let (workspace, export) = (Workspace::on(&cluster), fs::read_to_string(&*tools::EXPORT).unwrap());
        let (file, sum) = (workspace.folder.write("flux.yaml", &export), tools::sha256(&export));
        let declare = |sum: &str| workspace.bootstrap_from(&file, &format!("manifests_sha256 = {sum:?}"));
        declare(&"0".repeat(64)).plan().fails(&["manifests_sha256: the manifests from manifests_source have the SHA-256", &sum]);
        declare(&format!("SHA256:{}\n", sum.to_uppercase())).apply();

        workspace.folder.write("flux.yaml", export.replace("--log-level=info", "--log-level=debug"));
        cluster.api.delete("Deployment/flux-system/helm-controller");
        workspace.try_apply().fails(&["The source has other content"]);
        assert!(!cluster.api.has("Deployment/flux-system/helm-controller"));
        workspace.destroy();
        cluster.assert_no_flux();
    }

    #[needs(releases)]
    fn a_registrys_tags_are_read_to_their_last_page() {
        let workspace = Workspace::with_provider("tofu", "");
        let (archive, mut asked) = (fs::read(format!("{}/download/v2.8.8/manifests.tar.gz", tools::releases())).unwrap(), 0);
        for paging in [Paging::ByLinkAlone, Paging::ByToken, Paging::InOnePageOrByToken, Paging::ByLastTag] {
            let registry = registry(paging, archive.clone());
            assert_finds(&workspace, &format!("{}/flux", registry.url.replace("http://", "oci://")), "2.x", "v2.8.8");
            asked += registry.take().iter().filter(|seen| seen.path.contains("/tags/list")).count();
        }
        assert!(asked >= 10);
    }
}
