//! Feature gates. A controller does not start with one that it does not know, so each gets only its own.

use std::collections::BTreeMap;

use crate::{
    flux::{Gate, Options, Version, names, pod},
    manifest::Object,
};

const FLAG: &str = "feature-gates";

/// The gates that the controller already has stay, unless they are among `wanted`.
pub(super) fn set(wanted: &BTreeMap<String, bool>, deployment: &mut Object, component: &str, version: &Version) {
    let known = wanted.iter().filter(|(name, _)| Gate::is_known(name, component, version));
    let own: Vec<_> = known.map(|(name, is_on)| (name.clone(), *is_on)).collect();
    if own.is_empty() {
        return;
    }
    let mut all = of(deployment);
    all.extend(own);
    let pairs: Vec<_> = all.iter().map(|(name, is_on)| format!("{name}={is_on}")).collect();
    pod::remove_flag(deployment, FLAG);
    pod::set_flag(deployment, FLAG, &pairs.join(","));
}

/// Gives the gates on which all the controllers that know them agree. Any other needs a patch.
pub(super) fn infer(controllers: &[&Object], options: &Options) -> BTreeMap<String, bool> {
    let mut gates: BTreeMap<_, _> = controllers.iter().flat_map(|controller| of(controller)).collect();
    gates.retain(|name, is_on| {
        let knows = |controller: &&&Object| Gate::is_known(name, controller.name(), &options.version);
        let values: Vec<_> = controllers.iter().filter(knows).map(|it| of(it).get(name).copied()).collect();
        let is_implied = name == Gate::FOR_SOURCE_WATCHER && *is_on && options.has(names::SOURCE_WATCHER);
        !is_implied && !values.is_empty() && values.iter().all(|value| *value == Some(*is_on))
    });
    gates
}

/// A controller merges the flag's occurrences, and reads each value as Go's `ParseBool` does.
pub(super) fn of(deployment: &Object) -> BTreeMap<String, bool> {
    let pairs = pod::flags(deployment, FLAG).flat_map(|list| list.split(',')).filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (name.trim().to_owned(), value.trim().starts_with(['t', 'T', '1']))).collect()
}
