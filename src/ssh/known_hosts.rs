//! Pinned host keys, in the format of OpenSSH's `known_hosts`.

use std::{collections::HashSet, fmt, str::FromStr};

use aws_lc_rs::hmac;
use ssh_key::{
    PublicKey,
    known_hosts::{Entry, HostPatterns},
};

const LONGEST_TEXT: usize = 1000 << 10;

#[derive(Clone)]
pub struct Host {
    pub name: String,
    pub port: u16,
}

pub fn check_known_hosts(text: &str) -> Result<(), String> {
    // The text goes in a Secret, beside a key.
    if text.len() > LONGEST_TEXT {
        return Err(format!("it is longer than {} KiB. Give the entries of the Git host alone.", LONGEST_TEXT >> 10));
    }
    match entries(text).collect::<Result<Vec<_>, _>>()?.len() {
        0 => Err("it has no entry. Give the output of ssh-keyscan.".into()),
        _ => Ok(()),
    }
}

pub fn knows(text: &str, host: &Host) -> bool {
    !keys_for(text, host).is_empty()
}

/// Whether the text says anything about the host, even if that is only a revocation or a certificate authority.
pub fn mentions(text: &str, host: &Host) -> bool {
    entries(text).flatten().any(|entry| is_for(&entry, host))
}

/// The keys that are pinned for a host, and not revoked. A certificate authority's is not a host's key. A damaged line may
/// have been a revocation, so a text that has one pins no key.
pub(super) fn keys_for(text: &str, host: &Host) -> Vec<PublicKey> {
    let all = entries(text).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    let marked: HashSet<_> =
        all.iter().filter(|entry| entry.marker().is_some()).map(|entry| entry.public_key().key_data()).collect();
    let keys = all.iter().filter(|entry| is_for(entry, host)).map(Entry::public_key);
    keys.filter(|key| !marked.contains(key.key_data())).cloned().collect()
}

fn is_for(entry: &Entry, host: &Host) -> bool {
    let name = host.to_string().to_lowercase();
    let with_port = format!("[{}]:{}", host.name.to_lowercase(), host.port);
    let matches = |pattern: &str| {
        let pattern = pattern.to_lowercase();
        [&name, &with_port].iter().any(|name| matches_wildcards(pattern.as_bytes(), name.as_bytes()))
    };
    match entry.host_patterns() {
        HostPatterns::Patterns(all) => {
            all.iter().any(|it| matches(it)) && !all.iter().filter_map(|it| it.strip_prefix('!')).any(matches)
        }
        HostPatterns::HashedName { salt, hash } => {
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes(), hash).is_ok()
        }
    }
}

/// A `*` stands for any bytes, and a `?` for one. No pattern is too long for this, so no exclusion is ever skipped.
fn matches_wildcards(mut pattern: &[u8], mut name: &[u8]) -> bool {
    // After a mismatch the latest star takes one more byte. An earlier star could do no better.
    let mut after_star: Option<(&[u8], &[u8])> = None;
    loop {
        (pattern, name) = match (pattern, name, after_star) {
            ([], [], _) => return true,
            ([b'*', rest @ ..], _, _) => *after_star.insert((rest, name)),
            ([wanted, rest @ ..], [next, more @ ..], _) if *wanted == b'?' || wanted == next => (rest, more),
            (_, _, Some((rest, [_, more @ ..]))) => *after_star.insert((rest, more)),
            _ => return false,
        };
    }
}

fn entries(text: &str) -> impl Iterator<Item = Result<Entry, String>> {
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).enumerate();
    (lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))).map(|(index, line)| {
        line.parse()
            .map_err(|_| format!("line {} is not `host key-type key`. Give the output of ssh-keyscan.", index + 1))
    })
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = url::Url::parse(&format!("ssh://{text}"))
            .ok()
            .filter(|url| url.path().is_empty() && url.username().is_empty());
        url.as_ref().and_then(Self::of).ok_or_else(|| "give a host name, or `host:port`, and nothing else.".into())
    }
}

impl Host {
    pub fn of(url: &url::Url) -> Option<Self> {
        Some(Self { name: url.host_str()?.trim_matches(['[', ']']).to_owned(), port: url.port().unwrap_or(22) })
    }
}

/// As `known_hosts` names it.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.port == 22 { f.write_str(&self.name) } else { write!(f, "[{}]:{}", self.name, self.port) }
    }
}

#[cfg(test)]
mod properties;

#[cfg(test)]
mod tests {
    use super::*;

    fn is_known(name: &str, patterns: &str) -> bool {
        knows(&format!("{patterns} ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{}", "A".repeat(43)), &name.parse().unwrap())
    }

    #[test]
    fn a_long_exclusion_still_excludes() {
        let patterns = format!("*,!{}.example", "*".repeat(40_000));
        assert!(!is_known("git.example", &patterns));
        assert!(is_known("git.test", &patterns));
    }

    #[test]
    fn case_does_not_matter_in_a_name_with_its_port() {
        assert!(is_known("Git.example", "[git.Example]:22"));
    }
}
