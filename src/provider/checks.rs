//! Checks that several schemas share. Each postpones itself while a value is unknown.

use std::{sync::LazyLock, time::Duration};

use regex::Regex;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use crate::{
    flux::{Since, Version, variables},
    manifest::{
        patch::{Selectors, Target},
        validation,
    },
    terraform::{Diagnostic, Field, Map, Report},
};

/// Looks up an environment variable; an empty one is unset.
pub(super) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) fn conflict<A, B>(one: &Field<A>, other: &Field<B>, report: &Report) {
    if one.is_set() && other.is_set() {
        report.add(
            one.error("Conflicting arguments", format!("it cannot be set together with {}. Keep one.", other.path())),
        );
    }
}

pub(super) fn needs<A, B>(one: &Field<A>, other: &Field<B>, report: &Report) {
    if one.is_set() && other.is_unset() {
        report.add(one.error("Missing argument", format!("it needs {}. Set both, or neither.", other.path())));
    }
}

/// `version` is nothing while it is not known.
pub(super) fn needs_release<T>(field: &Field<T>, since: Since, version: Option<&Version>, report: &Report) {
    if let Some(version) = version.filter(|version| field.is_set() && !version.has(since)) {
        let detail = format!("it needs Flux {since} or later, but version is {version}. Raise that.");
        report.add(field.error("This version of Flux lacks the feature", detail));
    }
}

pub(super) fn variable_names(field: &Field<Map<String>>, report: &Report) {
    for name in field.keys().filter(|name| !variables::is_name(name) || name.len() > 253) {
        let detail =
            format!("Flux cannot substitute {name:?}. Use letters, digits and underscores, and no digit first.");
        report.add(field.error("Invalid variable name", detail));
    }
}

pub(super) fn sha256(text: &str) -> Result<(), String> {
    let is_valid = hex::decode(hex_of_sha256(text)).is_ok_and(|bytes| bytes.len() == 32);
    is_valid
        .then_some(())
        .ok_or_else(|| "it is not a SHA-256. Give its 64 hex digits, with or without sha256: before them.".into())
}

/// Tools print a digest with or without its algorithm, in either case, and with a line break.
pub(super) fn hex_of_sha256(text: &str) -> String {
    text.trim().to_lowercase().trim_start_matches("sha256:").to_owned()
}

pub(super) fn flag(field: &Field<bool>, variable: &str, variables: Variables) -> Result<bool, Diagnostic> {
    match (field.get(), variables(variable).map(|value| value.to_lowercase()).as_deref()) {
        (Some(given), _) => Ok(*given),
        (None, Some("1" | "t" | "true")) => Ok(true),
        (None, Some("0" | "f" | "false") | None) => Ok(false),
        (None, Some(_)) => Err(Diagnostic::error(format!("Invalid {variable}"), "Set it to true or false.")),
    }
}

pub(super) fn dns_label(name: &str) -> Result<(), String> {
    validation::is_dns_label(name).then_some(()).ok_or_else(|| {
        format!("{name:?} is not a valid name. Use up to 63 lower-case letters, digits and inner dashes.")
    })
}

pub(super) fn dns_name(name: &str) -> Result<(), String> {
    validation::is_dns_subdomain(name).then_some(()).ok_or_else(|| {
        // Not quoted: people put the secret itself where its name belongs.
        "this is not a valid name. Use up to 253 lower-case letters, digits, and inner dashes and dots.".into()
    })
}

/// Kinds differ in what they allow, but no name can be these.
pub(super) fn object_name(name: &str) -> Result<(), String> {
    (!name.contains(['/', '%']) && name != "." && name != "..")
        .then_some(())
        .ok_or_else(|| format!("{name:?} is not a name. Give the object's name alone."))
}

pub(super) fn toleration_key(key: &str) -> Result<(), String> {
    validation::is_key(key)
        .then_some(())
        .ok_or_else(|| format!("{key:?} is not a taint's key. Give the key alone, as {}.", validation::KEY_FORM))
}

pub(super) fn version(text: &str) -> Result<(), String> {
    text.parse::<Version>().map(drop)
}

pub(super) fn registry(text: &str) -> Result<(), String> {
    (!text.contains("://") && text.chars().all(|it| it.is_ascii_alphanumeric() || "-_.:/[]".contains(it)))
        .then_some(())
        .ok_or_else(|| "give a host and path such as ghcr.io/fluxcd, with no scheme, credentials or spaces.".into())
}

pub(super) fn certificate(text: &str) -> Result<(), String> {
    CertificateDer::from_pem_slice(text.as_bytes()).map(drop).map_err(|_| not_pem("certificate"))
}

pub(super) fn private_key(text: &str) -> Result<(), String> {
    PrivateKeyDer::from_pem_slice(text.as_bytes()).map(drop).map_err(|_| not_pem("private key"))
}

fn not_pem(what: &str) -> String {
    format!("it holds no PEM {what}. Give the text of the file, not its path or its base64.")
}

pub(super) fn user_and_password(text: &str) -> Result<(), String> {
    text.contains(':').then_some(()).ok_or_else(|| "it has no colon. Write it as user:password.".into())
}

pub(super) fn label_selector(text: &str) -> Result<(), String> {
    Target::new(&Selectors { labels: Some(text), ..Selectors::default() }).map(drop).map_err(|problem| problem + ".")
}

pub(super) fn duration(text: &str) -> Result<(), String> {
    parse_duration(text)
        .map(drop)
        .ok_or_else(|| format!("{text:?} is not a positive duration. Write one as 90s, 10m or 1h30m."))
}

/// The files in Git have an interval in whole seconds, and Flux takes one of zero for none at all.
pub(super) fn duration_of_seconds(text: &str) -> Result<(), String> {
    duration(text)?;
    let is_long_enough = parse_duration(text).is_some_and(|duration| duration.as_secs() > 0);
    is_long_enough.then_some(()).ok_or_else(|| format!("{text:?} is less than a second. Write 1s or more."))
}

/// As Go writes them, in the units that Flux accepts.
pub(super) fn parse_duration(text: &str) -> Option<Duration> {
    static PART: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([0-9]+(?:\.[0-9]+)?)(ms|s|m|h)").expect("it is valid"));
    let (mut seconds, mut matched) = (0.0, 0);
    for (part, [number, unit]) in PART.captures_iter(text).map(|captures| captures.extract()) {
        let unit = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)].into_iter().find(|it| it.0 == unit)?.1;
        seconds += number.parse::<f64>().ok()? * unit;
        matched += part.len();
    }
    // Go's own limit, which also keeps deadlines from overflowing.
    (matched == text.len() && seconds > 0.0 && seconds < 9e9).then(|| Duration::from_secs_f64(seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_reads_them() {
        for (text, milliseconds) in [("1h30m", 5_400_000), ("1.5m", 90_000), ("10m0s", 600_000), ("250ms", 250)] {
            assert_eq!(parse_duration(text), Some(Duration::from_millis(milliseconds)), "{text}");
        }
        for text in ["", "10", "5 m", "-1m", "0s", "1d", "99999999999999999999h"] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }
}
