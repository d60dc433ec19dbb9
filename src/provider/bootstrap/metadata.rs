//! Labels and annotations as arguments, checked by Kubernetes' rules before anything is written.

use crate::{
    flux::metadata::{self, Metadata},
    manifest::validation::{KEY_FORM, MOST_ANNOTATION_BYTES, VALUE_FORM, is_key, is_label_value},
    terraform::{Field, Map, Report, attributes, optional},
};

attributes! {
    pub(super) struct MetadataArgs {
        /// These labels go on Flux's objects and pods. Those by which Flux selects and finds its parts, such as `app`,
        /// are refused.
        labels: Map<String> = optional(),
        /// These annotations go on Flux's objects and pods, in place of any of the same key, such as
        /// `prometheus.io/scrape`.
        annotations: Map<String> = optional(),
    }
}

impl MetadataArgs {
    pub(super) fn parse(&self) -> Metadata {
        Metadata { labels: self.labels.to_map(), annotations: self.annotations.to_map() }
    }

    pub(super) fn check(&self, report: &Report) {
        check(&self.labels, &self.annotations, metadata::is_reserved, report);
    }
}

/// A Secret may have Flux's switches, such as the one that has it watched, but none of our marks.
pub(super) fn check_for_secret(labels: &Field<Map<String>>, annotations: &Field<Map<String>>, report: &Report) {
    check(labels, annotations, |key| key.split('/').next() == Some(metadata::PROVIDER_DOMAIN), report);
}

fn check(
    labels: &Field<Map<String>>,
    annotations: &Field<Map<String>>,
    is_reserved: fn(&str) -> bool,
    report: &Report,
) {
    for field in [labels, annotations] {
        for key in field.keys() {
            if !is_key(key) {
                report.add(field.error("Invalid key", format!("{key:?} is not a valid key. Use {KEY_FORM}.")));
            } else if is_reserved(key) {
                let detail =
                    format!("{key:?} has a meaning for Flux, Kubernetes or this provider. Choose another key.");
                report.add(field.error("Reserved key", detail));
            }
        }
    }
    for (key, _) in labels.entries().filter(|(_, value)| !is_label_value(value)) {
        let detail = format!("the value of {key:?} is not valid. Use {VALUE_FORM}, or make it an annotation.");
        report.add(labels.error("Invalid label", detail));
    }
    if annotations.bytes() > MOST_ANNOTATION_BYTES {
        let detail = format!("they are larger than {} KiB. Shorten them.", MOST_ANNOTATION_BYTES >> 10);
        report.add(annotations.error("The annotations are too large", detail));
    }
}
