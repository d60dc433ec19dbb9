//! From the arguments to the three files, and from those to the objects that Flux would build of them.

use std::collections::BTreeMap;

use super::args::Args;
use crate::{
    bootstrap::{Desired, NeededSecret, Wait},
    flux::{
        Version, files,
        sync::{self, Access, SignIn, Sync},
    },
    git::{self, Snapshot},
    manifest::{Document, Kustomization, Object, ObjectSet, Role, read_documents, yaml},
    operation,
    provider::{checks, flux_objects, git::Repository},
    terraform::{Diagnostic, Record, Value},
};

pub(super) struct Built {
    /// By path.
    pub files: BTreeMap<String, String>,
    pub desired: Desired,
    pub secrets: Vec<Object>,
    pub version: Option<Version>,
    /// What the kustomization in Git lists, and ours does not.
    pub dropped_resources: Vec<String>,
}

impl Built {
    pub(super) fn describe(&self, planned: &mut Value) {
        let meanings = self.files.iter().map(|(path, text)| (path, files::meaning(text.as_bytes())));
        planned.set("repository_files", Value::map(meanings));
        if matches!(planned.get("version"), Value::Null | Value::Unknown) {
            planned.set("version", self.version.as_ref().map(ToString::to_string));
        }
    }
}

pub(super) async fn fetch_and_build(
    config: &Value,
    installed: Option<&str>,
    repository: &Repository,
) -> Result<Built, Diagnostic> {
    let flux = flux_objects::load(&install_args(config), installed).await?;
    let snapshot = repository.branch.fetch().await.map_err(operation::Error::from)?;
    build(&Args::read(config), flux, repository, &snapshot)
}

/// The arguments as `flux_objects` reads them, where only what the user set counts as set.
fn install_args(config: &Value) -> flux_objects::InstallArgs {
    let mut config = config.clone();
    if config.get("manifests_source").is_null() {
        config.set("manifests_source", config.get("manifests_path").clone());
    }
    Record::read(&config)
}

pub(super) fn paths(args: &Args) -> [String; 3] {
    [files::COMPONENTS, files::SYNC, files::KUSTOMIZATION]
        .map(|name| files::path(&args.path.value(), &args.namespace.value(), name))
}

pub(super) fn kustomization(args: &Args) -> Result<(String, Kustomization), Diagnostic> {
    let text = args
        .kustomization_override
        .owned()
        .unwrap_or_else(|| files::kustomization([files::COMPONENTS, files::SYNC], &[]));
    let parsed = Kustomization::parse(&text).map_err(|problem| unbuildable(args, &problem))?;
    if let Some(name) =
        [files::COMPONENTS, files::SYNC].into_iter().find(|name| !parsed.resources().any(|it| it == *name))
    {
        return Err(unbuildable(args, &format!("its resources lack {name}; add it")));
    }
    Ok((text, parsed))
}

fn build(
    args: &Args,
    flux: flux_objects::FluxObjects,
    repository: &Repository,
    snapshot: &Snapshot,
) -> Result<Built, Diagnostic> {
    let (namespace, sync) = (args.namespace.value(), sync(args, repository));
    let objects = || flux.documents.iter().map(|document| &document.object);
    let sync_objects = sync.objects(objects()).map_err(|kind| {
        args.components.error("A component is missing", format!("the installation has no {kind}. Add its controller."))
    })?;
    let (text, kustomization) = kustomization(args)?;
    let contents = [files::components(objects(), &flux.options), files::sync(&sync_objects), text];

    let read = |name: &str| {
        git::check_path(name)?;
        let path = files::path(&args.path.value(), &namespace, name);
        let bytes = snapshot.read(&path).ok().flatten().ok_or(format!(
            "{name} is not a file of the repository at {path}; this provider builds no folders and no URLs"
        ))?;
        yaml::decode(&bytes).map_err(|error| format!("{path}, {error}"))
    };
    let mut documents = read_documents(files::COMPONENTS, &contents[0], Role::Flux)
        .map_err(|error| unbuildable(args, &error.to_string()))?;
    documents.extend(sync_objects.map(|object| Document::made_by(files::SYNC, Role::Sync, object)));
    for name in kustomization.resources().filter(|name| ![files::COMPONENTS, files::SYNC].contains(name)) {
        let more =
            read(name).and_then(|text| read_documents(name, &text, Role::Extra).map_err(|error| error.to_string()));
        documents.extend(more.map_err(|problem| unbuildable(args, &problem))?);
    }
    kustomization.transform(&mut documents, &read).map_err(|problem| unbuildable(args, &problem))?;

    let secrets = secrets(args, repository);
    documents.extend(
        secrets
            .iter()
            .map(|secret| Document::made_by("secret_name or image_pull_secret", Role::Credential, secret.clone())),
    );
    let given = args.disable_secret_creation.is_true().then(|| NeededSecret {
        attribute: "secret_name",
        name: args.secret_name.value(),
        keys: sync.usable_keys(),
    });
    let desired = Desired {
        objects: ObjectSet::new(documents, &namespace).map_err(|error| unbuildable(args, &error.to_string()))?,
        namespace,
        create_namespace: true,
        adopt: true,
        is_in_git: true,
        wait: Wait::Sync,
        needed_secrets: given.into_iter().collect(),
    };
    let [.., kustomization_path] = paths(args);
    let in_git = snapshot.read(&kustomization_path).map_err(operation::Error::from)?;
    let mut dropped_resources = files::resources(&in_git.unwrap_or_default());
    dropped_resources.retain(|name| !kustomization.resources().any(|it| it == name));
    Ok(Built {
        files: paths(args).into_iter().zip(contents).collect(),
        desired,
        secrets,
        version: flux.version,
        dropped_resources,
    })
}

fn sync(args: &Args, repository: &Repository) -> Sync {
    let is_public = matches!(repository.access, Access { sign_in: SignIn::None, ca_certificate: None, .. })
        && !args.disable_secret_creation.is_true();
    let sign_in = if is_public { SignIn::None } else { SignIn::Existing(args.secret_name.value()) };
    Sync {
        reference: Some(("branch", repository.branch.name.clone())),
        path: args.path.value(),
        interval: checks::parse_duration(&args.interval.value()).map(sync::go_duration).unwrap_or_default(),
        recurse_submodules: args.recurse_submodules.is_true(),
        access: Access { sign_in, ..Access::default() },
        ..Sync::new(&args.namespace.value(), &args.namespace.value(), repository.location.clone())
    }
}

fn secrets(args: &Args, repository: &Repository) -> Vec<Object> {
    let namespace = args.namespace.value();
    let for_git = Sync {
        access: repository.access.clone(),
        ..Sync::new(&namespace, &args.secret_name.value(), repository.location.clone())
    };
    let mut secrets = if args.disable_secret_creation.is_true() { Vec::new() } else { for_git.secrets() };
    if let Some((name, (user, password))) =
        args.image_pull_secret.text().zip(args.registry_credentials.text().and_then(|it| it.split_once(':')))
    {
        let registry = args.registry.value();
        secrets.push(sync::registry_secret(
            &namespace,
            name,
            registry.split('/').next().unwrap_or_default(),
            user,
            password,
        ));
    }
    secrets
}

fn unbuildable(args: &Args, problem: &str) -> Diagnostic {
    args.kustomization_override.error("Cannot build the kustomization", format!("{}.", problem.trim_end_matches('.')))
}
