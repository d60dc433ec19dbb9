//! The Flux against which the settings are checked.

use std::collections::BTreeSet;

use crate::{
    flux::{Options, Version},
    provider::flux_objects::FluxObjects,
    terraform::{Field, Report},
};

/// What is known of the Flux that the settings are for. A check that needs an unknown part waits for the plan.
pub(super) struct Installed {
    pub version: Option<Version>,
    pub components: Option<BTreeSet<String>>,
    /// The arguments ask for these, or leave them to the default.
    pub declared: BTreeSet<String>,
}

impl Installed {
    pub(super) fn as_rendered(flux: &FluxObjects) -> Self {
        let Options { version, components, .. } = flux.options.clone();
        Self { version: Some(version), components: Some(components.clone()), declared: components }
    }

    pub(super) fn is_declared(&self, component: &str) -> bool {
        self.declared.contains(component)
    }

    pub(super) fn may_have(&self, component: &str) -> bool {
        self.components.as_ref().is_none_or(|all| all.contains(component))
    }

    pub(super) fn needs_component<T>(&self, field: &Field<T>, component: &str, report: &Report) {
        if !self.may_have(component) {
            let detail =
                format!("it is for {component}, which is not installed. Add that to components, or remove this.");
            report.add(field.error("A setting needs another component", detail));
        }
    }
}
