//! From the arguments to the whole installation as it should be.

use std::collections::BTreeSet;

use super::{
    args::{Args, PatchArgs, SecretArgs},
    settings, sync,
};
use crate::{
    flux::{
        self, Version, guard,
        metadata::Metadata,
        names, pause,
        sync::{SignIn, Sync},
    },
    installation::{Knowledge, NeededSecret, Spec, Wait},
    manifest::{
        Copies, Document, Id, ObjectSet, Role, kinds,
        patch::{Patch, Selectors, Target},
        read_documents_within,
        yaml::Dialect,
    },
    provider::{checks, flux_objects::FluxObjects, unbuilt::Unbuilt},
    terraform::{Diagnostic, Field, Report},
    words::bullets,
};

const ANY_KEYS: &[&[&str]] = &[];
const PROXY_KEYS: &[&[&str]] = &[&["address"]];

/// Checks the objects that need no release, as far as they are known.
pub(super) fn check_documents(args: &Args) -> Result<(), Diagnostic> {
    let mut documents = secrets(args, sync(args)?.as_ref())?;
    documents.extend(extras(args)?);
    object_set(args, documents).map(drop)
}

/// Gives the user's own documents, as far as they are known.
fn extras(args: &Args) -> Result<Vec<Document>, Diagnostic> {
    let (mut documents, mut copies) = (Vec::new(), Copies::default());
    for field in args.manifests.items() {
        let read = read_documents_within(
            &field.path().to_string(),
            field.text().unwrap_or_default(),
            Role::Extra,
            Dialect::default(),
            &mut copies,
        );
        documents.extend(read.map_err(|error| invalid(args, &error))?);
    }
    Ok(documents)
}

fn object_set(args: &Args, documents: Vec<Document>) -> Result<ObjectSet, Diagnostic> {
    ObjectSet::new(documents, &args.namespace.value()).map_err(|error| invalid(args, &error))
}

/// Points at the attribute that the faulty document came from.
fn invalid(args: &Args, error: &crate::manifest::Error) -> Diagnostic {
    let mut paths = args.manifests.items().map(Field::path);
    let diagnostic = Diagnostic::error("Invalid manifest", error);
    let path = match paths.find(|path| path.to_string() == error.origin.source) {
        Some(path) => path,
        None if error.origin.place.is_some() => args.manifests_source.path(),
        None => return diagnostic,
    };
    // The CLI would print the lines that it is pointed at.
    let may_hold_secret = args.manifests.strings().iter().any(|text| text.contains("Secret"));
    if may_hold_secret { diagnostic } else { diagnostic.at(path) }
}

/// Gives nothing for a null, or while any part is unknown.
pub(super) fn patch(field: &Field<PatchArgs>) -> Result<Option<Patch>, Diagnostic> {
    let Some(args) = field.get().filter(|_| field.is_wholly_known()) else { return Ok(None) };
    let target = args.target.get().map(|it| {
        Target::new(&Selectors {
            group: it.group.text(),
            version: it.version.text(),
            kind: it.kind.text(),
            name: it.name.text(),
            namespace: it.namespace.text(),
            labels: it.label_selector.text(),
            annotations: it.annotation_selector.text(),
        })
    });
    let patch = target.transpose().and_then(|target| Patch::parse(&args.patch.value(), target));
    patch.map(Some).map_err(|problem| invalid_patch(field, &problem))
}

fn invalid_patch(field: &Field<PatchArgs>, problem: &str) -> Diagnostic {
    field.error("Invalid patch", format!("{problem}."))
}

/// In kustomize a shard keeps its controller's name for targets, so users expect a patch to reach both.
fn warn_of_missed_shards(field: &Field<PatchArgs>, patched: &[Id], documents: &[Document], report: &Report) {
    let target = field.get().and_then(|patch| patch.target.get());
    // Whoever selects by a label or an annotation has chosen between controllers and shards.
    if target.is_some_and(|target| target.label_selector.is_set() || target.annotation_selector.is_set()) {
        return;
    }
    let missed = flux::unpatched_shards(documents, patched);
    if missed.is_empty() {
        return;
    }
    let controllers: BTreeSet<_> = missed.iter().map(|(controller, _)| *controller).collect();
    let detail = format!(
        "it reaches a controller but not its shards:\n{}\n\nTo reach both, give it target = {{ kind = \"Deployment\", \
         name = \"({})(-.*)?\" }}. To leave the shards out on purpose, add annotation_selector = \
         \"!sharding.fluxcd.io/role\" to its target.",
        bullets(missed.iter().map(|(_, shard)| shard)),
        Vec::from_iter(controllers).join("|"),
    );
    report.add(field.error("A patch misses shards", detail).into_warning());
}

/// With partial knowledge it builds what it can. `flux` is then missing if an unknown decides Flux's own objects.
pub(super) fn build(
    args: &Args,
    flux: Option<&FluxObjects>,
    knowledge: Knowledge,
    report: &Report,
) -> Result<Spec, Unbuilt> {
    let mut documents = flux.map(|flux| flux.documents.clone()).unwrap_or_default();
    let namespaces: Vec<_> = documents.extract_if(.., |document| document.object.is(kinds::NAMESPACE)).collect();
    let sync = sync(args)?;
    if let Some(sync) = &sync {
        let lacks = |kind| {
            let detail = format!("the installation has no {kind}. Add its controller to components.");
            args.sync.error("Sync needs another component", detail)
        };
        let objects = match flux {
            Some(_) => sync.objects(documents.iter().map(|document| &document.object)).map_err(lacks)?,
            None => sync.objects_in_v1(),
        };
        documents.extend(objects.map(|object| Document::made_by("sync", Role::Sync, object)));
    }
    settings::apply(args, &flux.map(|flux| flux.options.clone()).unwrap_or_default(), &mut documents);
    let mut copies = Copies::default();
    for field in args.patches.items() {
        match patch(field)?.map_or(Ok(Vec::new()), |patch| patch.apply(&mut documents, &mut copies)) {
            Ok(patched) => warn_of_missed_shards(field, &patched, &documents, report),
            Err(problem) if matches!(knowledge, Knowledge::Whole) => return Err(invalid_patch(field, &problem).into()),
            // Its target, or the field that it edits, may be among what is not known yet.
            Err(_) => {}
        }
    }
    if let Some(flux) = flux {
        settings::keep_identity_from_tenants(args, &flux.options.version, &mut documents).map_err(Unbuilt::Refused)?;
    }
    flux::restart_with_accounts(&mut documents);
    if args.paused.is_true() {
        documents.iter_mut().for_each(|document| pause::stop(&mut document.object));
    }
    // Should these objects also be in Git, Flux must neither revert them nor prune them when they leave it.
    for Document { object, .. } in &mut documents {
        [names::NEVER_PRUNE, names::NEVER_APPLY].into_iter().for_each(|(key, value)| object.annotate(key, value));
        // A list has one owner, so where we declare the root's patches, an apply cannot add one beside them.
        if object.is(names::KUSTOMIZATION)
            && object["spec"]["patches"].is_array()
            && let Some(patches) = guard::patches_with_guard(object, &args.namespace.value())
        {
            object.put(&["spec", "patches"], patches);
        }
    }
    documents.extend(namespaces);
    documents.extend(secrets(args, sync.as_ref())?);
    documents.extend(extras(args)?);
    Ok(Spec {
        version: flux.and_then(|flux| flux.version.as_ref()).map(ToString::to_string),
        namespace: args.namespace.value(),
        objects: object_set(args, documents)?,
        create_namespace: args.create_namespace.is_true(),
        adopt: args.adopt.is_true(),
        is_in_git: false,
        files: None,
        is_protected: args.deletion_protection.is_true(),
        is_strict: args.strict_drift.is_true(),
        is_paused: args.paused.is_true(),
        wait: match args.wait.text() {
            Some("none") => Wait::None,
            Some("sync") | None if sync.is_some() => Wait::Sync,
            _ => Wait::Controllers,
        },
        needed_secrets: sync.as_ref().map(needed_secrets).unwrap_or_default(),
        knowledge,
    })
}

pub(super) fn check_sync(args: &Args, version: Option<&Version>, report: &Report) {
    if args.wait.text() == Some("sync") {
        checks::needs(&args.wait, &args.sync, report);
    }
    let Some(given) = args.sync.get() else { return };
    sync::check(given, version, report);
    let components = [args.components.strings(), args.components_extra.strings()].concat();
    let is_complete = [names::SOURCE, names::KUSTOMIZE].iter().all(|needed| components.iter().any(|it| it == needed));
    if args.components.is_set()
        && args.components.is_wholly_known()
        && args.components_extra.is_wholly_known()
        && !is_complete
    {
        report.add(
            args.components
                .error("Conflicting arguments", "sync needs source-controller and kustomize-controller. Add them."),
        );
    }
}

/// Gives nothing while the source is unknown, too.
pub(super) fn sync(args: &Args) -> Result<Option<Sync>, Diagnostic> {
    let known = args.sync.get().filter(|sync| sync.url.is_wholly_known() && sync.bucket.is_wholly_known());
    known.map(|sync| sync.parse(&args.namespace.value())).transpose()
}

/// Gives every Secret with write-only values. They need no release.
pub(super) fn secrets(args: &Args, sync: Option<&Sync>) -> Result<Vec<Document>, Diagnostic> {
    let of_sync = sync.into_iter().flat_map(|sync| sync.secrets());
    let mut documents: Vec<_> = of_sync.map(|secret| Document::made_by("sync", Role::Credential, secret)).collect();
    settings::apply_common_metadata(args, &mut documents);
    documents.extend(own_secrets(args)?);
    Ok(documents)
}

fn own_secrets(args: &Args) -> Result<Vec<Document>, Diagnostic> {
    let document = |(name, secret): (&String, &SecretArgs)| {
        checks::dns_name(name).map_err(|problem| {
            args.secrets_wo.error("Invalid Secret name", format!("for one of its keys, {problem}"))
        })?;
        let namespace = secret.namespace.owned().unwrap_or(args.namespace.value());
        // A type demands keys, and one whose value is unknown is not there yet.
        let is_known = secret.data.is_wholly_known() && secret.annotations.is_wholly_known();
        let kind = if is_known { secret.r#type.text() } else { None };
        let mut object = flux::sync::secret(&namespace, name, kind, secret.data.entries());
        object.set_label(names::WATCHED.0, names::WATCHED.1);
        Metadata { labels: secret.labels.to_map(), annotations: secret.annotations.to_map() }.apply(&mut object);
        Ok(Document::made_by("secrets_wo", Role::Credential, object))
    };
    args.secrets_wo.entries().filter(|(_, secret)| secret.namespace.is_wholly_known()).map(document).collect()
}

fn needed_secrets(sync: &Sync) -> Vec<NeededSecret> {
    let mut needed = Vec::new();
    if let SignIn::Existing(name) = &sync.access.sign_in {
        needed.push(NeededSecret { attribute: "sync.existing_secret", name: name.clone(), keys: sync.usable_keys() });
    }
    let public_keys = sync.fetching.verification.as_ref().and_then(|verification| verification.secret.clone());
    for (attribute, name, keys) in [
        ("sync.decryption_secret", sync.decryption_secret.clone(), ANY_KEYS),
        ("sync.verify.secret", public_keys, ANY_KEYS),
        ("sync.proxy_secret", sync.fetching.proxy_secret.clone(), PROXY_KEYS),
    ] {
        needed.extend(name.map(|name| NeededSecret { attribute, name, keys }));
    }
    needed
}
