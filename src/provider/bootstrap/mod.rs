//! The resource `flux_bootstrap`.

mod args;
mod import;
mod installed;
mod metadata;
mod profile;
mod settings;
mod spec;
mod sync;
mod unknowns;

use args::Args;
use async_trait::async_trait;
pub(super) use import::import;
use installed::Installed;

use super::{
    configured::Flux,
    flux_objects::{self, InstallArgs},
    installation::{Built, Front, SCHEMA_VERSION, forget_overview, installed_version},
    unbuilt::Unbuilt,
};
use crate::{
    installation::{DrainOptions, Knowledge, OnDestroy, OnNamespace, Record, Removal, Spec},
    manifest::Object,
    release,
    terraform::{Block, Call, Diagnostic, Report, Schema, Stored, Value},
};

pub(super) struct Bootstrap;

#[async_trait]
impl Front for Bootstrap {
    const DESTROY_SETTINGS: &[&str] = &["on_destroy", "drain", "deletion_protection"];
    const IMMEDIATE: &[&str] = &["on_destroy", "drain", "deletion_protection", "timeouts", "create_namespace"];
    const BEHAVIOUR: &[&str] = &["wait", "adopt"];
    const COMPUTED: &[&str] = &["objects", "digest", "images", "fields", "sync_summary", "source_sha256"];
    const SOURCE_ARGUMENTS: Option<&[&str]> = Some(&["manifests_source", "manifests_sha256", "version"]);
    const OUTLIVES_FLUX: bool = false;

    fn schema() -> Schema {
        Schema::of::<Args>(
            SCHEMA_VERSION,
            "Installs Flux, keeps it as declared, and on destroy removes it without deleting a workload.",
        )
    }

    fn validate(config: &Value, report: &Report) {
        let args = Args::read(config);
        args.patches.items().for_each(|field| drop(report.check(spec::patch(field))));
        let installed = Installed::as_declared(&args);
        spec::check_sync(&args, installed.version.as_ref(), report);
        settings::check(&args, &installed, report);
        if args.drain.is_set() && args.on_destroy.is_wholly_known() && args.on_destroy.text() != Some("drain") {
            let detail = "It has no effect unless on_destroy is \"drain\". Set that, or remove this.";
            report.add(args.drain.error("drain needs on_destroy", detail));
        }
        if !report.has_error() {
            report.check(spec::check_documents(&args));
        }
    }

    fn removal(state: &Value) -> Removal {
        let mode = match state.get("on_destroy").as_str() {
            Some("forget") => OnDestroy::Forget,
            Some("drain") => OnDestroy::Drain,
            Some("keep_crds") => OnDestroy::KeepCrds,
            _ => OnDestroy::Uninstall,
        };
        let args = Args::read(state);
        let drain = args.drain.get().map_or_else(DrainOptions::default, |it| DrainOptions {
            deletes_claims: it.delete_claims.is_true(),
            fails_on_leftovers: it.fail_on_leftovers.is_true(),
        });
        Removal { mode, namespace: OnNamespace::Keep, is_protected: args.deletion_protection.is_true(), drain }
    }

    async fn build(call: &Call<Flux>, config: &Value, before: &Value, record: &Record) -> Result<Built, Unbuilt> {
        let installed = installed_version(before, record);
        let (args, flux) = (Args::read(config), flux_objects::load(&InstallArgs::read(config), installed).await?);
        // These need the release. At an apply they must stop it, and not only be reported once it has ended.
        let found = Report::default();
        spec::check_sync(&args, flux.version.as_ref(), &found);
        settings::check(&args, &Installed::as_rendered(&flux), &found);
        call.report.take_from(found)?;
        let mut spec = spec::build(&args, Some(&flux), Knowledge::Whole, &call.report)?;
        spec.objects.describe_by(flux.vocabulary(Self::schema().texts(config)));
        Ok(Built {
            spec,
            version: flux.version,
            source_sha256: Some(flux.sha256),
            repository: None,
            fetch_error: None,
            reads_repository: false,
        })
    }

    async fn outline(call: &Call<Flux>, config: &Value, installed: Option<&str>) -> Result<Spec, Diagnostic> {
        let (args, install) = (Args::read(config), InstallArgs::read(config));
        let flux = flux_objects::load_if_known(&install, installed).await?;
        let knowledge = Knowledge::Partial(unknowns::of(&args, &install));
        spec::build(&args, flux.as_ref(), knowledge, &call.report).map_err(Unbuilt::into_diagnostic)
    }

    fn warn_of_defaults(before: &Value, config: &Value, report: &Report) {
        if let Some(sync) = Args::read(config).sync.get() {
            sync.warn_of_whole_repository(Args::read(before).sync.get(), report);
        }
    }

    fn write_only_secrets(config: &Value) -> Result<Option<Vec<Object>>, Diagnostic> {
        let args = Args::read(config);
        let secrets = spec::secrets(&args, spec::sync(&args)?.as_ref())?;
        Ok(Some(secrets.into_iter().map(|document| document.object).collect()))
    }

    fn has_immutable_source(config: &Value) -> bool {
        release::is_immutable(flux_objects::source(&InstallArgs::read(config)))
    }

    async fn import(call: &Call<Flux>, id: &str) -> Result<Stored, Diagnostic> {
        import(call, id).await
    }

    /// The objects become ours at the next apply, which also protects them from the files that are still in Git.
    fn moved_from(type_name: &str, mut stored: Stored) -> Option<Stored> {
        forget_overview(&mut stored.state);
        stored.state.set("create_namespace", true);
        stored.state.set("adopt", false);
        stored.state.set("on_destroy", "uninstall");
        (type_name == "flux_bootstrap_git").then_some(stored)
    }
}
