//! From the arguments to the three files, and from those to the installation.

use super::{
    args::{self, Args},
    overlay::{self, Overlay, unbuildable},
};
use crate::{
    flux::{
        Version, files,
        names::NEVER_PRUNE,
        sync::{self, Access, Location, SignIn, SourceKind, Sync},
    },
    installation::{Files, Former, Knowledge, NeededSecret, Spec, Wait, Wanted},
    manifest::{Document, Object, ObjectSet, Role, text},
    operation,
    provider::{checks, flux_objects, git::Repository, installation::Built, unbuilt::Unbuilt},
    terraform::{Block, Diagnostic, Path, Value},
};

pub(super) async fn build(
    config: &Value,
    before: &Value,
    installed: Option<&str>,
    repository: Repository,
) -> Result<Built, Unbuilt> {
    let flux = flux_objects::load(&install_args(config), installed).await;
    let flux = flux.map_err(|unbuilt| Unbuilt::Missing(unbuilt.into_diagnostic()))?;
    let args = Args::read(config);
    let (snapshot, fetch_error) = match repository.branch.fetch().await {
        Ok(snapshot) => (Some(snapshot), None),
        // The apply that creates this resource may first make the repository, or the key that opens it.
        Err(error) if before.is_null() => (None, Some(Diagnostic::from(operation::Error::from(error)))),
        Err(error) => return Err(error.into()),
    };

    let sync = sync(&args, &repository);
    let objects = || flux.documents.iter().map(|document| &document.object);
    let sync_objects = sync.objects(objects()).map_err(|kind| {
        args.components.error("A component is missing", format!("the installation has no {kind}. Add its controller."))
    })?;
    let kustomization = overlay::source(&args)?;
    let texts = [files::components(objects(), &flux.options), files::sync(&sync_objects), kustomization];
    let texts = args.folder().paths().into_iter().zip(texts).collect();

    let Overlay { mut documents, inputs } = match (overlay::build(&args, &texts, snapshot.as_ref()), &fetch_error) {
        (Err(Unbuilt::NotYet(_)), Some(cause)) => return Err(Unbuilt::NotYet(cause.clone())),
        (built, _) => built?,
    };
    let as_document = |secret| Document::made_by("secret_name or image_pull_secret", Role::Credential, secret);
    documents.extend(secrets(&args, &repository).into_iter().map(as_document));
    let version = flux.version.as_ref().map(ToString::to_string);
    let subject =
        format!("Set Flux in {} to {}", args.namespace.value(), version.as_deref().unwrap_or("the given manifests"));
    let mut arguments = args::schema().texts(config);
    arguments.push((Path::default().attribute("git").attribute("url"), repository.location.text().to_owned()));
    let reads_repository = !inputs.is_empty();
    let files = Some(Files {
        wanted: Some(Wanted { folder: args.folder(), texts, inputs }),
        former: (!before.is_null()).then(|| former(&Args::read(before))),
    });
    let keys = patched(sync, &documents).usable_keys();
    let mut spec = Spec { version, files, ..spec(&args, documents, keys).map_err(Unbuilt::Missing)? };
    spec.objects.describe_by(flux.vocabulary(arguments));
    let repository = Some(repository.for_commit(&subject, snapshot));
    Ok(Built { spec, version: flux.version, source_sha256: None, repository, fetch_error, reads_repository })
}

/// `args` are those in state.
pub(super) fn former(args: &Args) -> Former {
    Former { folder: args.folder(), kustomization: overlay::text(args) }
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
    mut documents: Vec<Document>,
    keys: &'static [&'static [&'static str]],
) -> Result<Spec, Diagnostic> {
    // Whoever takes the files out of Git, Flux must not prune itself, and with its root all that it has deployed.
    for document in documents.iter_mut().filter(|it| it.role.is_fluxs()) {
        document.object.annotate(NEVER_PRUNE.0, NEVER_PRUNE.1);
    }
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
        files: None,
        is_protected: args.deletion_protection.is_true(),
        is_strict: false,
        is_paused: false,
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
    let args = Args::read(&config);
    if args.version.text() == Some(flux_objects::LATEST)
        && args.embedded_manifests.is_true()
        && args.manifests_source.is_unset()
    {
        config.set("version", Version::DEFAULT.to_string());
    }
    Block::read(&config)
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
