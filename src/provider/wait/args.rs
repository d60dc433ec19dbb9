//! The schema of `flux_wait`, and its typed form.

use crate::{
    cluster::resource::{CONFIG_MAPS, SECRETS},
    manifest::{FieldPath, Reference},
    provider::{
        checks::{self, needs},
        timeouts::Timeouts,
    },
    terraform::{Diagnostic, Field, Map, Report, attributes, computed, optional, required},
    wait::{Awaited, Export, Values},
};

attributes! {
    pub(super) struct Args {
        /// A key of the provider's `clusters`. Default: the provider's `kubernetes`.
        cluster: String = optional().replaces(),
        /// The object to wait for. Its CRD and its namespace need not exist yet.
        object: ObjectArgs = required(),
        /// A condition to await, as `Type` or `Type=Status`. Default: the object must be healthy.
        condition: String = optional(),
        /// From a name to a kubectl-style path. Each is waited for until it is not empty.
        fields: Map<String> = optional(),
        /// Where to write the values, under their names.
        export_to: ExportArgs = optional(),
        /// A change makes it wait again.
        triggers: Map<String> = optional(),
        /// Limits on each action, as Go durations.
        timeouts: Timeouts = optional(),
        /// `Kind/namespace/name`, after the cluster's name if it has one.
        id: String = computed(),
        /// The values of `fields`, unless the object is a Secret.
        values: Map<String> = computed(),
        /// The values of a Secret's `fields`, with `.data` decoded if it is text. They are stored in state.
        sensitive_values: Map<String> = computed().sensitive(),
        /// What `export_to` holds under each name. For a Secret, only `current` or `outdated`.
        exported: Map<String> = computed(),
    }
}

attributes! {
    pub(super) struct ObjectArgs {
        /// Such as `apps/v1`.
        api_version: String = required(),
        /// Such as `Deployment`.
        kind: String = required(),
        /// Unset for a cluster-scoped object.
        namespace: String = optional().check(checks::dns_label),
        /// Its name.
        name: String = required().check(checks::object_name),
    }
}

attributes! {
    pub(super) struct ExportArgs {
        /// What to write. It is made if it is missing, and so is its namespace; its other keys are left alone.
        kind: String = required().one_of(&["ConfigMap", "Secret"]),
        /// Default: the object's.
        namespace: String = optional().check(checks::dns_label),
        /// Its name.
        name: String = required().check(checks::dns_name),
    }
}

impl Args {
    pub(super) fn validate(&self, report: &Report) {
        self.fields.get().into_iter().flatten().for_each(|(_, field)| drop(report.check(path(field))));
        needs(&self.export_to, &self.fields, report);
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
        let is_key =
            |name: &str| !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
        for name in self.fields.get().into_iter().flat_map(|fields| fields.keys()).filter(|name| !is_key(name)) {
            report.add(self.fields.error(
                "Invalid name",
                format!("{name:?} cannot be a key of export_to. Use letters, digits and - _ ."),
            ));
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
        Ok(Awaited { object, condition: self.condition.owned(), fields: paths.collect::<Result<_, _>>()? })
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
