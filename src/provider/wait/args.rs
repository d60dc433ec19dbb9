//! The schema of `flux_wait`, and its typed form.

use crate::{
    cluster::resource::{CONFIG_MAPS, SECRETS},
    flux::names,
    manifest::{
        FieldPath, Reference,
        validation::{DATA_KEY_FORM, is_data_key},
    },
    provider::{
        checks::{self, needs},
        timeouts::Timeouts,
    },
    terraform::{Diagnostic, Field, Map, Report, Value, attributes, computed, optional, required},
    wait::{Awaited, Export, Values},
};

attributes! {
    pub(super) struct Args {
        /// Name a key of the provider's `clusters` to work on that cluster. Without it, the provider's `kubernetes` is
        /// used.
        cluster: String = optional().replaces(),
        /// Name the object to wait for. Its CRD and its namespace need not exist yet.
        object: ObjectArgs = required(),
        /// Wait for this condition, written as `Type` or `Type=Status`. Without it, the object must be healthy.
        condition: String = optional(),
        /// Map a name of your own to a kubectl-style path in the object. Each path is waited for until it is not empty.
        fields: Map<String> = optional(),
        /// Also wait until Flux has applied or fetched this revision: a commit, whole or of at least seven digits, a
        /// digest, or a chart's version.
        revision: String = optional(),
        /// Set this to `true` to first ask the object's source, and then the object, to reconcile.
        reconcile: bool = optional(),
        /// Set this to `true` to also wait for every Kustomization and HelmRelease below the object. Each must have
        /// applied what its own source gives now, and one that shares the object's source must be at its revision.
        descendants: bool = optional(),
        /// At least this many objects must match `object.label_selector`. The default is 1.
        at_least: f64 = optional(),
        /// The values of `fields` are written to this ConfigMap or Secret, under their names.
        export_to: ExportArgs = optional(),
        /// A change to any of these values makes the resource wait again.
        triggers: Map<String> = optional(),
        /// Limit how long each action may take, with durations such as `90s` or `10m`.
        timeouts: Timeouts = optional(),
        /// The ID is `Kind/namespace/name`, after the cluster's name if it has one.
        id: String = computed(),
        /// These are the values of `fields`, unless the object is a Secret.
        values: Map<String> = computed(),
        /// These are the values of a Secret's `fields`, with `.data` decoded if it is text. Only the ephemeral
        /// `flux_wait` keeps them out of state.
        sensitive_values: Map<String> = computed().sensitive(),
        /// This says what `export_to` holds under each name. For a Secret it says only `current` or `outdated`.
        exported: Map<String> = computed(),
    }
}

attributes! {
    pub(super) struct ObjectArgs {
        /// Give the object's API version, such as `apps/v1`.
        api_version: String = required(),
        /// Give the object's kind, such as `Deployment`.
        kind: String = required(),
        /// Give the object's namespace. Leave it unset for a cluster-scoped object, or for a `label_selector` in all
        /// namespaces.
        namespace: String = optional().check(checks::dns_label),
        /// Give the object's name. Set either this or `label_selector`.
        name: String = optional().check(checks::object_name),
        /// Wait for all the objects that match this selector, such as `tier=web,canary!=true`.
        label_selector: String = optional().check(checks::label_selector),
    }
}

attributes! {
    pub(super) struct ExportArgs {
        /// The values are written to an object of this kind. It is made if it is missing, and so is its namespace; its
        /// other keys are left alone.
        kind: String = required().one_of(&["ConfigMap", "Secret"]),
        /// The values are written in this namespace. The default is that of the awaited object.
        namespace: String = optional().check(checks::dns_label),
        /// The values are written to the ConfigMap or Secret of this name.
        name: String = required().check(checks::dns_name),
    }
}

impl Args {
    pub(super) fn validate(&self, report: &Report) {
        self.fields.get().into_iter().flatten().for_each(|(_, field)| drop(report.check(path(field))));
        needs(&self.export_to, &self.fields, report);
        if let Some(object) = self.object.get() {
            self.validate_gate(object, report);
        }
        let (Some(export), Some(object)) = (self.export_to.get(), self.object.get()) else { return };
        if self.is_of_secret() && export.kind.text() == Some("ConfigMap") {
            report.add(export.kind.error(
                "Conflicting arguments",
                "object.kind is Secret, whose fields never go in a ConfigMap. Export to a Secret.",
            ));
        }
        if export.namespace.is_unset() && object.namespace.is_unset() {
            report.add(
                export
                    .namespace
                    .error("Missing argument", "object.namespace is unset too. Name the namespace to export to."),
            );
        }
        for name in self.fields.keys().filter(|name| !is_data_key(name)) {
            let detail = format!("{name:?} cannot be a key of export_to. Use {DATA_KEY_FORM}.");
            report.add(self.fields.error("Invalid name", detail));
        }
    }

    fn validate_gate(&self, object: &ObjectArgs, report: &Report) {
        checks::conflict(&object.name, &object.label_selector, report);
        checks::conflict(&self.fields, &object.label_selector, report);
        needs(&self.at_least, &object.label_selector, report);
        if object.name.is_unset() && object.label_selector.is_unset() {
            report.add(self.object.error("Missing argument", "it needs a name or a label_selector. Set one."));
        }
        if self.at_least.get().is_some_and(|number| *number < 0.0 || number.fract() != 0.0) {
            report.add(self.at_least.error("Invalid number", "it is negative or a fraction. Give a count of objects."));
        }
        // Whoever passes a commit that turns out empty wants a gate, and must not get one that any revision opens.
        if self.revision.was_written() && self.revision.is_wholly_known() && self.revision.value().trim().is_empty() {
            report.add(self.revision.error("Invalid revision", "it is empty. Give a revision, or null to await none."));
        }
        let Some((api_version, kind)) = object.api_version.text().zip(object.kind.text()) else { return };
        let id = Reference::new(api_version, kind, "", "").id;
        let (is_deployer, is_source) = (names::deploys_workloads(&id), id.group == names::HELM_CHART.0);
        for (is_used, fits, path, kinds) in [
            (
                self.revision.is_set(),
                is_deployer || is_source,
                self.revision.path(),
                "a source, a Kustomization or a HelmRelease",
            ),
            (self.reconcile.is_true(), names::is_flux_group(&id.group), self.reconcile.path(), "one of Flux's kinds"),
            (self.descendants.is_true(), is_deployer, self.descendants.path(), "a Kustomization or a HelmRelease"),
        ] {
            if is_used && !fits {
                let detail = format!("{path}: it needs object to be {kinds}. Change one of the two.");
                report.add(Diagnostic::error("Conflicting arguments", detail).at(path));
            }
        }
    }

    pub(super) fn awaited(&self) -> Result<Awaited, Diagnostic> {
        let part =
            |pick: fn(&ObjectArgs) -> &Field<String>| self.object.get().map(|it| pick(it).value()).unwrap_or_default();
        let object = Reference::new(
            &part(|it| &it.api_version),
            &part(|it| &it.kind),
            &part(|it| &it.namespace),
            &part(|it| &it.name),
        );
        let paths = self
            .fields
            .get()
            .into_iter()
            .flatten()
            .filter_map(|(name, field)| Some(path(field).transpose()?.map(|it| (name.clone(), it))));
        Ok(Awaited {
            object,
            label_selector: self.object.get().and_then(|it| it.label_selector.owned()),
            at_least: self.at_least.get().map_or(1, |number| *number as usize),
            condition: self.condition.owned(),
            fields: paths.collect::<Result<_, _>>()?,
            revision: self.revision.text().map(|revision| revision.trim().to_owned()),
            reconcile: self.reconcile.is_true(),
            descendants: self.descendants.is_true(),
        })
    }

    pub(super) fn export<'a>(&self, owner: &'a str) -> Option<Export<'a>> {
        let export = self.export_to.get()?;
        let resource = if export.kind.text() == Some("Secret") { &SECRETS } else { &CONFIG_MAPS };
        Some(Export {
            address: resource
                .named(export.namespace.text().or(self.object.get()?.namespace.text())?, export.name.text()?),
            owner,
        })
    }

    pub(super) fn is_of_secret(&self) -> bool {
        self.object.get().is_some_and(|object| object.kind.text() == Some("Secret"))
    }

    pub(super) fn stored_values(&self) -> Values {
        self.values.to_map().into_iter().chain(self.sensitive_values.to_map()).collect()
    }

    /// The `exported` attribute, when the target holds `held`.
    pub(super) fn exported(&self, values: &Values, held: &Values) -> Values {
        let Some(export) = self.export_to.get() else { return Values::new() };
        let shown = |wanted, found: &String| match export.kind.text() {
            Some("Secret") => if wanted == found { "current" } else { "outdated" }.to_owned(),
            _ => found.clone(),
        };
        values.iter().filter_map(|(name, wanted)| Some((name.clone(), shown(wanted, held.get(name)?)))).collect()
    }
}

fn path(field: &Field<String>) -> Result<Option<FieldPath>, Diagnostic> {
    field.text().map(str::parse).transpose().map_err(|problem: String| field.error("Invalid path", problem))
}

/// Sets the attributes that hold what was read, when the target of the export holds `held`.
pub(super) fn describe(args: &Args, values: &Values, held: &Values, state: &mut Value) {
    let (filled, empty) =
        if args.is_of_secret() { ("sensitive_values", "values") } else { ("values", "sensitive_values") };
    state.set(filled, Value::map(values.clone()));
    state.set(empty, Value::map(Values::new()));
    state.set("exported", Value::map(args.exported(values, held)));
}
