//! The one place where secrets are taken out of text.
//!
//! The API server, a webhook, a credential plugin or a Git host may quote a secret back at us. So each secret is
//! remembered here as it enters the process, whether from the configuration, from a plugin or from a Secret on the
//! cluster, and every log line and diagnostic passes through [`masked`] on its way out.

use std::{
    collections::BTreeSet,
    ops::{Bound, Range},
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE},
};
use regex::Regex;

pub const HIDDEN: &str = "(hidden)";
/// A shorter text turns up inside ordinary words, so it is hidden only where it stands alone in a quotation.
const SHORTEST_ANYWHERE: usize = 8;
/// A shorter text, such as the user name `git`, is an ordinary word itself.
const SHORTEST_WORD: usize = 4;
/// One line of a longer secret, such as a key, is a secret too if it is at least this long.
const SHORTEST_LINE: usize = 16;

/// Every form in which a remembered secret may be written.
static FORMS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Credentials that can be told by their shape, for those that we have never been shown. Where a pattern has a
/// group, only the group is hidden.
static SHAPES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|$)",
        r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_.-]{8,}",
        r"(?:k8s-aws-v1\.|ya29\.|gh[pousr]_|github_pat_|glpat-)[A-Za-z0-9_.-]{16,}",
        r"://[^/\s:@]*:([^/\s@]+)@",
        r"(?:Bearer|Basic) ([A-Za-z0-9_.~+/=-]{16,})",
        r#""(?:[a-z_]*token|clientKeyData)" ?: ?"([^"]+)""#,
    ];
    patterns.iter().map(|pattern| Regex::new(pattern).expect("the patterns are valid")).collect()
});

/// From now on the secret is hidden wherever it is quoted: whole or by the line, plain, escaped or in base64.
pub fn remember(secret: impl AsRef<[u8]>) {
    let bytes = secret.as_ref();
    let mut forms = base64_forms(bytes);
    if let Ok(text) = str::from_utf8(bytes) {
        let text = text.trim();
        let as_json = serde_json::Value::from(text).to_string();
        let escaped = &as_json[1..as_json.len() - 1];
        // Go's JSON escapes these three as well.
        let escaped_by_go = escaped.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
        let in_url = url::form_urlencoded::byte_serialize(text.as_bytes()).collect();
        forms.extend([text.to_owned(), escaped.to_owned(), escaped_by_go, in_url]);
        let lines =
            text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE && !line.starts_with("-----"));
        forms.extend(lines.map(String::from));
    }
    known_forms().extend(forms.into_iter().filter(|form| form.len() >= SHORTEST_WORD));
}

/// Hides the secrets in any text that is about to leave the process.
pub fn masked(text: &str) -> String {
    hide(text, secret_ranges(text))
}

/// Hides only what its shape gives away. Unlike [`masked`], it gives the same in every process, as a plan must.
pub fn without_credentials(text: &str) -> String {
    let in_url = credentials_in_url(text).into_iter().flat_map(|credential| occurrences(text, credential));
    hide(text, in_url.chain(shaped_ranges(text)).collect())
}

/// For text that came from outside. None of its words are ours, so even a short secret can be hidden in it.
pub fn masked_quotation(text: &str) -> String {
    let mut ranges = secret_ranges(text);
    let forms = known_forms();
    for (start, _) in text.char_indices() {
        let short = (SHORTEST_WORD..SHORTEST_ANYWHERE).map(|length| start..start + length);
        let is_secret = |range: &Range<usize>| {
            text.get(range.clone()).is_some_and(|it| stands_alone(text, range) && forms.contains(it))
        };
        ranges.extend(short.filter(is_secret));
    }
    hide(text, ranges)
}

/// The parts of a URL that are, or look like, a credential: a password, a token in the user's place, and the values
/// of parameters such as `private_token`.
pub fn credentials_in_url(text: &str) -> Vec<&str> {
    let is_scheme = |scheme: &str| scheme.chars().all(|it| it.is_ascii_alphanumeric() || it == '+');
    let (address, has_scheme) = match text.trim().split_once("://") {
        Some((scheme, rest)) if is_scheme(scheme) => (rest, true),
        _ => (text.trim(), false),
    };
    if address.contains(|it: char| it == '\n' || (it == ' ' && !has_scheme)) {
        return Vec::new();
    }
    let mut found = Vec::new();
    if let Some((login, rest)) = address.rsplit_once('@') {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        // An `@` may also stand in the path, as before an image's digest.
        let is_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
        // An SSH user is never a token, and Azure's URLs have their organisation both as the user and in the path.
        let may_be_token = has_scheme && !is_port && !text.starts_with("ssh:") && !rest.contains(user);
        found.extend(Some(user).filter(|user| may_be_token && looks_like_a_token(user)));
        found.extend(Some(password).filter(|password| !password.is_empty() && !is_port && !user.contains('/')));
    }
    if let Some((_, query)) = address.split_once('?').filter(|_| has_scheme) {
        let parameters = query.split('&').filter_map(|parameter| parameter.split_once('='));
        found.extend(parameters.filter(|(name, value)| names_a_secret(name) && !value.is_empty()).map(|it| it.1));
    }
    found
}

/// Whether a variable, a flag or a parameter is named as those that hold secrets are.
pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    let has_word =
        ["token", "secret", "passw", "passphrase", "key", "signature", "credential"].iter().any(|it| name.contains(it));
    has_word || name.split(['_', '-']).next_back().is_some_and(|last| ["sig", "auth", "pat", "jwt"].contains(&last))
}

/// Tokens are long and random, where users' names are short or are words.
fn looks_like_a_token(user: &str) -> bool {
    let has_digit_or_capital = user.contains(|it: char| it.is_ascii_digit() || it.is_ascii_uppercase());
    user.len() >= 16 && has_digit_or_capital && !user.contains(['/', '@', ' ']) && !user.contains("%40")
}

fn known_forms() -> MutexGuard<'static, BTreeSet<String>> {
    FORMS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Inside a longer encoded text, such as a `user:password` pair, a secret has one of three forms, by where it begins.
fn base64_forms(bytes: &[u8]) -> Vec<String> {
    let mut forms = vec![STANDARD.encode(bytes)];
    for rest in (0..3).filter_map(|skipped| bytes.get(skipped..)) {
        let whole_groups = &rest[..rest.len() / 3 * 3];
        let inner = [STANDARD.encode(whole_groups), URL_SAFE.encode(whole_groups)];
        forms.extend(inner.into_iter().filter(|form| form.len() >= SHORTEST_ANYWHERE));
    }
    forms
}

/// It looks each place of the text up among the forms, so that its time hardly depends on how many there are.
fn secret_ranges(text: &str) -> Vec<Range<usize>> {
    let mut ranges: Vec<_> = shaped_ranges(text).collect();
    let forms = known_forms();
    for (start, _) in text.char_indices() {
        ranges.extend(longest_form_at_start(&text[start..], &forms).map(|form| start..start + form.len()));
    }
    ranges
}

/// A form that begins the text sorts at or before it. So it is the nearest one there, or it begins that one too.
fn longest_form_at_start<'a>(mut text: &str, forms: &'a BTreeSet<String>) -> Option<&'a String> {
    while text.len() >= SHORTEST_ANYWHERE {
        let nearest = forms.range::<str, _>((Bound::Unbounded, Bound::Included(text))).next_back()?;
        if text.starts_with(nearest) {
            return (nearest.len() >= SHORTEST_ANYWHERE).then_some(nearest);
        }
        let shared = text.bytes().zip(nearest.bytes()).take_while(|(one, other)| one == other).count();
        text = &text[..text.floor_char_boundary(shared)];
    }
    None
}

fn shaped_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    let found = SHAPES.iter().flat_map(move |shape| shape.captures_iter(text));
    found.filter_map(|found| Some(found.get(1).or(found.get(0))?.range()))
}

fn occurrences(text: &str, form: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(form).map(|(start, found)| start..start + found.len())
}

fn stands_alone(text: &str, range: &Range<usize>) -> bool {
    let is_in_word = |it: char| it.is_alphanumeric() || it == '-';
    !text[..range.start].ends_with(is_in_word) && !text[range.end..].starts_with(is_in_word)
}

/// Ranges that overlap are hidden as one, so that no piece of either is left.
fn hide(text: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.sort_by_key(|range| range.start);
    let (mut result, mut done) = (String::new(), 0);
    for range in ranges {
        if range.start >= done {
            result.push_str(&text[done..range.start]);
            result.push_str(HIDDEN);
        }
        done = done.max(range.end);
    }
    result + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_in_each_of_its_forms() {
        remember("s3cret <\"value\">/1\n");
        for form in [
            "s3cret <\"value\">/1",
            r#"s3cret <\"value\">/1"#,
            r#"s3cret \u003c\"value\"\u003e/1"#,
            "s3cret+%3C%22value%22%3E%2F1",
            &STANDARD.encode("s3cret <\"value\">/1\n"),
        ] {
            assert_eq!(masked(&format!("got {form}.")), "got (hidden).", "{form}");
        }
        for user in ["u:", "us:", "use:"] {
            let shown = masked(&STANDARD.encode(format!("{user}s3cret <\"value\">/1\n")));
            assert!(shown.replace(HIDDEN, "").len() <= 12, "{shown}");
        }
    }

    #[test]
    fn one_line_of_a_secret_and_secrets_that_overlap_are_hidden() {
        remember("first-line-of-the-key\nsecond-line-of-the-key");
        assert_eq!(masked("near second-line-of-the-key"), "near (hidden)");
        remember("overlap-left");
        remember("left-and-right");
        assert_eq!(masked("<overlap-left-and-right>"), "<(hidden)>");
    }

    #[test]
    fn a_secret_is_found_among_others_that_begin_alike() {
        ["kindred-secret", "kindred-secret-a", "kindred-secret-b-longer", "kindred-secreté"]
            .into_iter()
            .for_each(remember);
        assert_eq!(masked("kindred-secret-b kindred-secretê kindred-secret-a"), "(hidden)-b (hidden)ê (hidden)");
    }

    #[test]
    fn a_short_secret_is_hidden_only_in_a_quotation_and_only_as_a_word() {
        remember("plum");
        assert_eq!(masked_quotation("plum is not plumbing or plum-tree"), "(hidden) is not plumbing or plum-tree");
        assert_eq!(masked("plum"), "plum");
    }

    #[test]
    fn a_credential_that_was_never_shown_is_told_by_its_shape() {
        for (text, expected) in [
            ("bad eyJhbGciOiJub25lIn0.eyJzdWIiOiJhIn0.c2ln here", "bad (hidden) here"),
            ("sent Bearer 0123456789abcdef0123", "sent Bearer (hidden)"),
            (r#"{"status":{"token":"abc"}}"#, r#"{"status":{"token":"(hidden)"}}"#),
            ("a -----BEGIN EC PRIVATE KEY-----\nabc\n-----END EC PRIVATE KEY----- b", "a (hidden) b"),
        ] {
            assert_eq!(masked(text), expected);
        }
    }

    #[test]
    fn credentials_in_a_url_are_told_from_users_and_digests() {
        for (url, expected) in [
            ("https://user:p/w@git.example/a", &["p/w"][..]),
            ("https://0a1b2c3d4e5f6a7b8c9d@git.example/a", &["0a1b2c3d4e5f6a7b8c9d"]),
            ("https://git.example/a?ref=main&private_token=abc", &["abc"]),
            ("https://platform-engineering@git.example/a", &[]),
            ("ssh://git@git.example:22/a", &[]),
            ("git@git.example:a", &[]),
            ("ssh://APKAEIBAERJR2EXAMPLE@git.example/a", &[]),
            ("https://ContosoEngineering@git.example/ContosoEngineering/a", &[]),
            ("https://git.example/a?path=b&pat=abc", &["abc"]),
            ("[git.example]:22 ssh-ed25519 AAAA root@host", &[]),
            ("1234567+Platform-Bot@git.example", &[]),
            ("oci://registry.example:5000/a@sha256:00", &[]),
        ] {
            assert_eq!(credentials_in_url(url), expected, "{url}");
        }
    }
}
