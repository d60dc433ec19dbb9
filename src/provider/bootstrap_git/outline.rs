//! As much of the installation as is known while some argument, or some setting of `git`, is not.

use super::{args::Args, build, overlay};
use crate::{
    flux::sync::{self, Sync},
    installation::{Knowledge, Part, Spec, Unknown},
    manifest::{Document, Role, yaml},
    provider::{
        flux_objects::{self, unknown},
        git::GitArgs,
    },
    terraform::{Block, Diagnostic, Field, Value},
};

/// It does not reach Git, so it builds only an override that needs no other file.
pub(super) async fn outline(config: &Value, installed: Option<&str>, git: &Field<GitArgs>) -> Result<Spec, Diagnostic> {
    let (args, install) = (Args::read(config), build::install_args(config));
    let mut unknowns = flux_objects::unknowns(&install);
    unknowns.extend(
        [&args.path, &args.kustomization_override].into_iter().filter_map(|it| unknown(it, Part::Role(Role::Sync))),
    );
    let names = [&args.secret_name, &args.image_pull_secret, &args.registry_credentials];
    unknowns.extend(names.into_iter().filter_map(|it| unknown(it, Part::Role(Role::Credential))));
    unknowns.extend(unknown(&args.disable_secret_creation, Part::Role(Role::Credential)));

    let flux = flux_objects::load_if_known(&install, installed).await?;
    let mut documents = flux.map(|flux| flux.documents).unwrap_or_default();
    let namespace = args.namespace.value();
    match git.get().and_then(GitArgs::known_place) {
        Some((location, branch)) => {
            let sync = Sync {
                reference: Some(("branch", branch)),
                path: args.path.value(),
                ..Sync::new(&namespace, &namespace, location)
            };
            documents.extend(sync.objects_in_v1().map(|object| Document::made_by("git", Role::Sync, object)));
        }
        None => unknowns.push(Unknown { attribute: "git".into(), decides: Part::Role(Role::Sync) }),
    }
    let file_of = |role| {
        let objects = documents.iter().filter(|document| document.role == role);
        objects.map(|document| format!("---\n{}", yaml::to_string(&document.object))).collect::<String>()
    };
    let texts = [file_of(Role::Flux), file_of(Role::Sync), overlay::source(&args)?];
    match overlay::build(&args, &args.folder().paths().into_iter().zip(texts).collect(), None) {
        Ok(overlay) => documents = overlay.documents,
        // A folder may add controllers, as one for a shard does.
        Err(_) => unknowns.extend(
            [Role::Flux, Role::Sync]
                .map(|role| Unknown { attribute: "kustomization_override".into(), decides: Part::Role(role) }),
        ),
    }

    // Only their names matter here.
    let mut secrets = Vec::from_iter(build::pull_secret(&args));
    if let Some(name) = args.secret_name.text().filter(|_| !args.disable_secret_creation.is_true()) {
        secrets.push(sync::secret::<&str, &str>(&namespace, name, None, []));
    }
    documents.extend(secrets.into_iter().map(|secret| Document::made_by("secret_name", Role::Credential, secret)));
    Ok(Spec { knowledge: Knowledge::Partial(unknowns), ..build::spec(&args, documents, &[])? })
}
