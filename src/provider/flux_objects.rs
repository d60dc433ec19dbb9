//! From the install options and `manifests_source` to the objects of Flux itself.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use super::{checks, unbuilt::Unbuilt};
use crate::{
    flux::{self, Bundle, Options, Version, names},
    installation::{Part, Unknown},
    manifest::{self, Document, Role, Vocabulary, read_file},
    release::{self, Manifests, Release},
    terraform::{Diagnostic, Field, List, Path, attributes, optional},
};

attributes! {
    /// The install options, read from the configuration of anything that declares them.
    pub(super) struct InstallArgs {
        namespace: String = optional().default_to(names::DEFAULT_NAMESPACE),
        version: String = optional(),
        manifests_source: String = optional(),
        manifests_sha256: String = optional(),
        components: List<String> = optional(),
        components_extra: List<String> = optional(),
        registry: String = optional(),
        image_pull_secret: String = optional(),
        cluster_domain: String = optional(),
        log_level: String = optional(),
        network_policy: bool = optional(),
        toleration_keys: List<String> = optional(),
        watch_all_namespaces: bool = optional(),
    }
}

/// Only `flux_bootstrap_git` takes this for a version, because the official provider does.
pub(super) const LATEST: &str = "latest";

pub(super) struct FluxObjects {
    pub options: Options,
    pub documents: Vec<Document>,
    /// Nothing for a rendered file that does not say.
    pub version: Option<Version>,
    pub sha256: String,
}

impl FluxObjects {
    /// Gives what a plan may show of the installation, and where in `arguments` it can point for the rest.
    pub(super) fn vocabulary(&self, arguments: Vec<(Path, String)>) -> Vocabulary {
        let mut vocabulary = flux::vocabulary_of_release(&self.documents, &self.options);
        // No value of these is ever shown or pointed to, and they may be large.
        for (path, text) in arguments.into_iter().filter(|(path, _)| path.to_string() != "manifests") {
            vocabulary.note_argument(path.to_string(), &text);
        }
        vocabulary
    }
}

/// Gives a warning for a release that is newer than this provider.
pub(super) fn unknown_release(version: &Version) -> Option<Diagnostic> {
    let (minor, newest) = (version.minor(), Version::NEWEST_KNOWN_MINOR);
    let detail = format!(
        "It knows the releases up to 2.{newest}. With 2.{minor} it may miss a flag, a finalizer or a kind, in an install \
         and in a destroy. Upgrade the provider, or stay on 2.{newest}."
    );
    (minor > newest).then(|| Diagnostic::warning(format!("This provider does not know Flux 2.{minor}"), detail))
}

pub(super) fn source(args: &InstallArgs) -> &str {
    args.manifests_source.text().unwrap_or(release::RELEASE_PAGE)
}

pub(super) async fn load(args: &InstallArgs, installed: Option<&str>) -> Result<FluxObjects, Unbuilt> {
    let version = if args.version.text() == Some(LATEST) { latest(args).await? } else { version(args, installed) };
    let release = release::load(source(args), &version.to_string()).await.map_err(|error| unavailable(args, &error))?;
    if args.manifests_sha256.text().is_some_and(|expected| checks::hex_of_sha256(expected) != release.sha256) {
        let detail = format!(
            "the manifests from manifests_source have the SHA-256 {}. Find out why they differ, and set that here if \
             they are what you mean to install.",
            release.sha256
        );
        return Err(Unbuilt::Missing(args.manifests_sha256.error("The source has other content", detail)));
    }
    Ok(from_release(args, version, release)?)
}

/// Gives nothing while it is not known which objects Flux has.
pub(super) async fn load_if_known(
    args: &InstallArgs,
    installed: Option<&str>,
) -> Result<Option<FluxObjects>, Diagnostic> {
    if !unknowns(args).is_empty() {
        return Ok(None);
    }
    load(args, installed).await.map(Some).map_err(Unbuilt::into_diagnostic)
}

/// Gives the unknown arguments that decide which CRDs and controllers there are.
pub(super) fn unknowns(args: &InstallArgs) -> Vec<Unknown> {
    let flux = || Part::Role(Role::Flux);
    let all = [
        unknown(&args.version, flux()),
        unknown(&args.manifests_source, flux()),
        unknown(&args.components, flux()),
        unknown(&args.components_extra, flux()),
    ];
    all.into_iter().flatten().collect()
}

/// Gives nothing for a field that is wholly known.
pub(super) fn unknown<T>(field: &Field<T>, decides: Part) -> Option<Unknown> {
    (!field.is_wholly_known()).then(|| Unknown { attribute: field.path().to_string(), decides })
}

/// `installed` is the version to stay on if the configuration names none.
fn version(args: &InstallArgs, installed: Option<&str>) -> Version {
    let candidates = [args.version.text(), release::version_in_path(source(args)), installed];
    candidates.into_iter().flatten().find_map(|text| text.parse().ok()).unwrap_or(Version::DEFAULT)
}

async fn latest(args: &InstallArgs) -> Result<Version, Unbuilt> {
    let names = release::latest_candidates(source(args)).await.map_err(|error| unavailable(args, &error))?;
    let releases = names.iter().filter_map(|name| name.parse::<Version>().ok()).filter(|it| !it.is_prerelease());
    let none = || {
        args.version.error("No such version of Flux", "the source names no latest release of Flux 2. Name a version.")
    };
    releases.max().ok_or_else(|| Unbuilt::Missing(none()))
}

fn unavailable(args: &InstallArgs, error: &release::Error) -> Unbuilt {
    let at_source = || args.manifests_source.error("Cannot get Flux's manifests", error);
    match error {
        release::Error::NoSuchVersion { .. } => Unbuilt::Missing(args.version.error("No such version of Flux", error)),
        release::Error::Unavailable { .. } => Unbuilt::Outage(at_source()),
        _ => Unbuilt::Missing(at_source()),
    }
}

fn from_release(args: &InstallArgs, version: Version, release: Release) -> Result<FluxObjects, Diagnostic> {
    let options = options(args, version);
    let (documents, options, version) = match release.manifests {
        Manifests::Bundle(files) => {
            (render(args, &shared_bundle(&release.sha256, files), &options)?, options.clone(), Some(options.version))
        }
        Manifests::Rendered(bytes) => take_rendered(args, &bytes, &options)?,
    };
    Ok(FluxObjects { documents, options, version, sha256: release.sha256 })
}

/// The installations of a fleet mostly have one release, and parsing it is most of the work of a plan.
fn shared_bundle(sha256: &str, files: BTreeMap<String, Vec<u8>>) -> Arc<Bundle> {
    static LAST: Mutex<Option<(String, Arc<Bundle>)>> = Mutex::new(None);
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    last.take_if(|(known, _)| known != sha256);
    last.get_or_insert_with(|| (sha256.to_owned(), Arc::new(Bundle::new(files)))).1.clone()
}

fn options(args: &InstallArgs, version: Version) -> Options {
    let defaults = Options::default();
    let mut components =
        if args.components.is_set() { args.components.strings().into_iter().collect() } else { defaults.components };
    components.extend(args.components_extra.strings());
    Options {
        namespace: args.namespace.value(),
        version,
        components,
        registry: args.registry.text().map_or(defaults.registry, |it| it.trim_end_matches('/').to_owned()),
        image_pull_secret: args.image_pull_secret.owned(),
        cluster_domain: args.cluster_domain.owned().unwrap_or(defaults.cluster_domain),
        log_level: args.log_level.owned().unwrap_or(defaults.log_level),
        network_policy: args.network_policy.get().copied().unwrap_or(defaults.network_policy),
        toleration_keys: args.toleration_keys.strings(),
        watch_all_namespaces: args.watch_all_namespaces.get().copied().unwrap_or(defaults.watch_all_namespaces),
    }
}

fn render(args: &InstallArgs, bundle: &Bundle, options: &Options) -> Result<Vec<Document>, Diagnostic> {
    if options.components.is_empty() {
        return Err(args.components.error("Nothing to install", "it is empty. Name a controller, or leave it unset."));
    }
    flux::render(bundle, options).map_err(|error| match &error {
        flux::Error::MissingComponent { component, .. } => {
            let field =
                if args.components.strings().contains(component) { &args.components } else { &args.components_extra };
            field.error("This release lacks a component", error)
        }
        flux::Error::Manifest(inner) => invalid(args, inner),
        _ => args.manifests_source.error("Cannot use the archive", error),
    })
}

/// A rendered file cannot be rendered again, so each option that is set must be one that it already has.
fn take_rendered(
    args: &InstallArgs,
    bytes: &[u8],
    wanted: &Options,
) -> Result<(Vec<Document>, Options, Option<Version>), Diagnostic> {
    let source = args.manifests_source.path().to_string();
    let documents = read_file(&source, bytes, Role::Flux).map_err(|error| invalid(args, &error))?;
    let objects = documents.iter().map(|document| &document.object);
    let Some((mut found, version)) = Options::infer(objects.clone()) else {
        let detail = "the file has none of Flux's controllers. Give the output of `flux install --export`.";
        return Err(args.manifests_source.error("This is not Flux", detail));
    };
    if found.namespace != wanted.namespace {
        let detail = format!("{source} is rendered for {:?}. Set that here, or render it again.", found.namespace);
        return Err(args.namespace.error("A rendered file cannot honour this argument", detail));
    }
    let minor = flux::images(objects).get(names::SOURCE).and_then(|image| Version::minor_of_source_controller(image));
    if let Some(minor) = minor.filter(|_| version.is_none()) {
        found.version =
            if minor == wanted.version.minor() { wanted.version.clone() } else { Version::first_of_minor(minor) };
    }
    let is_that_version = version.as_ref().map_or(minor == Some(wanted.version.minor()), |it| *it == wanted.version);
    if args.version.is_set() && !is_that_version {
        return Err(unhonoured(&source, &args.version, version.map_or("another".into(), |it| it.to_string())));
    }
    honour(&source, &args.components, &found.components, &wanted.components)?;
    if !args.components_extra.strings().iter().all(|component| found.has(component)) {
        return Err(unhonoured(&source, &args.components_extra, format!("{:?}", found.components)));
    }
    honour(&source, &args.registry, &found.registry, &wanted.registry)?;
    honour(
        &source,
        &args.image_pull_secret,
        &found.image_pull_secret.clone().unwrap_or_default(),
        &args.image_pull_secret.value(),
    )?;
    honour(&source, &args.cluster_domain, &found.cluster_domain, &wanted.cluster_domain)?;
    honour(&source, &args.log_level, &found.log_level, &wanted.log_level)?;
    honour(&source, &args.network_policy, &found.network_policy, &wanted.network_policy)?;
    honour(&source, &args.toleration_keys, &found.toleration_keys, &wanted.toleration_keys)?;
    honour(&source, &args.watch_all_namespaces, &found.watch_all_namespaces, &wanted.watch_all_namespaces)?;
    Ok((documents, found, version))
}

fn honour<F, T: PartialEq + std::fmt::Debug>(
    source: &str,
    field: &Field<F>,
    found: &T,
    wanted: &T,
) -> Result<(), Diagnostic> {
    if field.is_set() && found != wanted { Err(unhonoured(source, field, format!("{found:?}"))) } else { Ok(()) }
}

fn unhonoured<F>(source: &str, field: &Field<F>, found: String) -> Diagnostic {
    let detail = format!(
        "{source} is already rendered, with {found}. Remove this argument, render the file with it, or point {source} \
         at a release."
    );
    field.error("A rendered file cannot honour this argument", detail)
}

fn invalid(args: &InstallArgs, error: &manifest::Error) -> Diagnostic {
    Diagnostic::error("Invalid manifest", error).at(args.manifests_source.path())
}
