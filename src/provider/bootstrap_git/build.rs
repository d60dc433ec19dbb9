//! From the arguments to the three files, and from those to the objects that Flux would build of them.

use super::{args::Args, overwrite};
use crate::{
    flux::{
        files,
        sync::{self, Access, Location, SignIn, SourceKind, Sync},
    },
    git::{self, Snapshot},
    installation::{Knowledge, NeededSecret, Spec, Wait},
    manifest::{Document, Kustomization, Object, ObjectSet, Role, read_documents, text, yaml},
    operation,
    provider::{
        checks, flux_objects,
        git::Repository,
        installation::{Built, Commit, Unbuilt},
    },
    terraform::{Block, Diagnostic, Report, Value},
};

pub(super) async fn build(
    config: &Value,
    before: &Value,
    installed: Option<&str>,
    repository: Repository,
    report: &Report,
) -> Result<Built, Diagnostic> {
    let flux = flux_objects::load(&install_args(config), installed).await.map_err(Unbuilt::into_diagnostic)?;
    let snapshot = repository.branch.fetch().await.map_err(operation::Error::from)?;
    let args = Args::read(config);

    let sync = sync(&args, &repository);
    let objects = || flux.documents.iter().map(|document| &document.object);
    let sync_objects = sync.objects(objects()).map_err(|kind| {
        args.components.error("A component is missing", format!("the installation has no {kind}. Add its controller."))
    })?;
    let (components_file, sync_file) = (files::components(objects(), &flux.options), files::sync(&sync_objects));
    let (kustomization_file, kustomization) = kustomization(&args)?;
    let [.., kustomization_path] = paths(&args);
    if let Some(in_git) = snapshot.read(&kustomization_path).map_err(operation::Error::from)? {
        let last_override = Args::read(before).kustomization_override.value();
        overwrite::warn_of_losses(&in_git, &last_override, &kustomization_file, report);
    }

    let mut documents = as_flux_builds(&args, &kustomization, &components_file, sync_objects, &snapshot)?;
    let as_document = |secret| Document::made_by("secret_name or image_pull_secret", Role::Credential, secret);
    documents.extend(secrets(&args, &repository).into_iter().map(as_document));
    let version = flux.version.as_ref().map(ToString::to_string);
    let subject =
        format!("Set Flux in {} to {}", args.namespace.value(), version.as_deref().unwrap_or("the given manifests"));
    let commit = Commit {
        repository,
        subject,
        files: paths(&args).into_iter().zip([components_file, sync_file, kustomization_file]).collect(),
        old_paths: if before.is_null() { Vec::new() } else { paths(&Args::read(before)).into() },
    };
    let keys = patched(sync, &documents).usable_keys();
    let spec = Spec { version, ..spec(&args, documents, keys)? };
    Ok(Built { spec, version: flux.version, source_sha256: None, commit: Some(commit) })
}

/// An override may change how the source signs in, and so which keys its Secret needs.
fn patched(sync: Sync, documents: &[Document]) -> Sync {
    let Some(source) = source(documents) else { return sync };
    let location = Location::parse(text(&source["spec"]["url"]), None).unwrap_or(sync.location);
    Sync { location, provider: source["spec"]["provider"].as_str().map(String::from), ..sync }
}

fn source(documents: &[Document]) -> Option<&Object> {
    let mut sync_objects = documents.iter().filter(|it| it.role == Role::Sync).map(|it| &it.object);
    sync_objects.find(|object| object.kind() == SourceKind::Git.name())
}

/// A Secret that we do not make must have all the keys of one of the sets in `keys`.
pub(super) fn spec(
    args: &Args,
    documents: Vec<Document>,
    keys: &'static [&'static [&'static str]],
) -> Result<Spec, Diagnostic> {
    let namespace = args.namespace.value();
    let given = NeededSecret { attribute: "secret_name", name: args.secret_name.value(), keys };
    let is_used = source(&documents).is_none_or(|source| source["spec"]["secretRef"]["name"] == given.name);
    Ok(Spec {
        objects: ObjectSet::new(documents, &namespace).map_err(|error| unbuildable(args, &error.to_string()))?,
        namespace,
        version: None,
        create_namespace: true,
        adopt: true,
        is_in_git: true,
        wait: Wait::Sync,
        needed_secrets: if args.disable_secret_creation.is_true() && is_used { vec![given] } else { Vec::new() },
        knowledge: Knowledge::Whole,
    })
}

/// Gives the arguments as `flux_objects` reads them, where only what the user set counts as set.
pub(super) fn install_args(config: &Value) -> flux_objects::InstallArgs {
    let mut config = config.clone();
    if config.get("manifests_source").is_null() {
        config.set("manifests_source", config.get("manifests_path").clone());
    }
    Block::read(&config)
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

fn as_flux_builds(
    args: &Args,
    kustomization: &Kustomization,
    components: &str,
    sync_objects: [Object; 2],
    snapshot: &Snapshot,
) -> Result<Vec<Document>, Diagnostic> {
    let read = |name: &str| {
        git::check_path(name)?;
        let path = files::path(&args.path.value(), &args.namespace.value(), name);
        let bytes = snapshot.read(&path).ok().flatten().ok_or(format!(
            "{name} is not a file of the repository at {path}; this provider builds no folders and no URLs"
        ))?;
        yaml::decode(&bytes).map_err(|error| format!("{path}, {error}"))
    };
    let mut documents = read_documents(files::COMPONENTS, components, Role::Flux)
        .map_err(|error| unbuildable(args, &error.to_string()))?;
    documents.extend(sync_objects.map(|object| Document::made_by(files::SYNC, Role::Sync, object)));
    for name in kustomization.resources().filter(|name| ![files::COMPONENTS, files::SYNC].contains(name)) {
        let more =
            read(name).and_then(|text| read_documents(name, &text, Role::Extra).map_err(|error| error.to_string()));
        documents.extend(more.map_err(|problem| unbuildable(args, &problem))?);
    }
    kustomization.transform(&mut documents, &read).map_err(|problem| unbuildable(args, &problem))?;
    // Only Flux has the key to what SOPS has encrypted.
    documents.retain(|document| document.role != Role::Extra || document.object["sops"]["mac"].is_null());
    Ok(documents)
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
    secrets.extend(pull_secret(args));
    secrets
}

pub(super) fn pull_secret(args: &Args) -> Option<Object> {
    let (user, password) = args.registry_credentials.text()?.split_once(':')?;
    let registry = args.registry.value();
    let host = registry.split('/').next().unwrap_or_default();
    Some(sync::registry_secret(&args.namespace.value(), args.image_pull_secret.text()?, host, user, password))
}

fn unbuildable(args: &Args, problem: &str) -> Diagnostic {
    args.kustomization_override.error("Cannot build the kustomization", format!("{}.", problem.trim_end_matches('.')))
}
