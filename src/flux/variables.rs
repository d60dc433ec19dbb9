//! The ConfigMap from which users' Kustomizations substitute variables.

use std::collections::BTreeMap;

use super::names;
use crate::manifest::{Object, kinds};

pub const NAME: &str = "flux-variables";

pub fn config_map(namespace: &str, variables: &BTreeMap<String, String>) -> Object {
    let mut config_map = names::part_of_flux("ConfigMap", namespace, NAME);
    config_map.set_label(names::WATCHED.0, names::WATCHED.1);
    variables.iter().for_each(|(name, value)| config_map.put_datum(name, value));
    config_map
}

pub fn is_config_map(object: &Object) -> bool {
    object.is(kinds::CONFIG_MAP) && object.name() == NAME
}

/// One variable of any other name fails every build that reads it.
pub fn is_name(name: &str) -> bool {
    name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_') && name.starts_with(|it: char| !it.is_ascii_digit())
}
