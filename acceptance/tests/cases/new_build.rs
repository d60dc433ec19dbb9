//! A build of the provider that renders other objects than the one that made the last apply.

use acceptance::{Cluster, Workspace, git_host::GitHost, proxy::Proxy, text, tools};
use serde_json::Value;

use crate::stored_state::{edit_private, edit_state};

/// Makes state what another commit with the same version would have left, had it rendered one object differently.
fn pretend_another_build_applied(workspace: &Workspace) {
    edit_private(workspace, |record| {
        record["rendered_by"] = text(&record["rendered_by"]).split('+').next().into();
        let is_policy = |entry: &&mut Value| entry["name"] == "allow-egress";
        record["objects"].as_array_mut().unwrap().iter_mut().find(is_policy).unwrap()["digest"] = "other".into();
    });
    edit_state(workspace, |instance| instance["attributes"]["digest"] = "other".into());
}

case! {
    #[needs(releases)]
    fn a_new_rendering_of_an_unchanging_release_shows_in_the_plan() {
        let (cluster, mirror) = (Cluster::start(), Proxy::serving_folder(tools::releases()));
        let workspace = Workspace::on(&cluster);
        workspace.bootstrap_from(&mirror.url, "wait = \"none\"").apply();
        let digest = workspace.attribute("digest");
        pretend_another_build_applied(&workspace);
        workspace.apply().says(&[&format!("-> {digest}"), "1 changed"]);
        workspace.assert_settled();
    }

    #[needs(releases)]
    fn a_new_rendering_shows_while_the_providers_settings_are_unknown() {
        let (cluster, host) = (Cluster::start(), GitHost::start());
        let mut settings = crate::overrides::settings(&host);
        settings["author_name"] = "${terraform_data.author.output}".into();
        let workspace = crate::git::workspace(&cluster, &settings);
        let write_author = |name: &str| workspace.folder.write("author.tf", format!("resource \"terraform_data\" \"author\" {{ input = {name:?} }}"));
        write_author("First");
        workspace.write(&crate::git::resource("path = \"eu\"")).apply();
        write_author("Second");
        workspace.plan().succeeds().never_says(&["flux_bootstrap_git.this will be updated"]);
        let digest = workspace.attribute("digest");
        pretend_another_build_applied(&workspace);
        workspace.apply().says(&["flux_bootstrap_git.this will be updated"]);
        assert_eq!(workspace.attribute("digest"), digest);
    }
}
