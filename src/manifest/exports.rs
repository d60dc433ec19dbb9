//! Whose each exported key of a ConfigMap or a Secret is. Exports and installations both ask, since they may share one.

use std::collections::BTreeMap;

use super::object::{Object, array, text};

/// It holds a JSON map from each exported key to its export. It is a stored format.
///
/// A field manager for each export would say the same, but the API server's work on every write grows with the square
/// of their number.
pub const OWNERS: &str = "terraform-provider-flux/exports";

/// Gives the export of each key that has one.
pub fn owners(live: &Object) -> BTreeMap<String, String> {
    let mut owners = BTreeMap::new();
    // State schema 1 also has exports that are each a field manager, and have no entry in the annotation.
    for entry in array(&live["metadata"]["managedFields"]) {
        let Some(owner) = text(&entry["manager"]).strip_prefix("terraform-provider-flux/") else { continue };
        let fields = entry["fieldsV1"]["f:data"].as_object().into_iter().flat_map(|fields| fields.keys());
        owners.extend(fields.filter_map(|field| Some((field.strip_prefix("f:")?.to_owned(), owner.to_owned()))));
    }
    let annotated: Option<BTreeMap<_, _>> = live.annotation(OWNERS).and_then(|json| serde_json::from_str(json).ok());
    owners.extend(annotated.unwrap_or_default());
    owners
}
