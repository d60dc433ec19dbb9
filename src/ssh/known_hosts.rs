//! Pinned host keys, in the format of OpenSSH's `known_hosts`.

use std::{fmt, str::FromStr};

use aws_lc_rs::hmac;
use regex::Regex;
use ssh_key::{
    PublicKey,
    known_hosts::{Entry, HostPatterns},
};

#[derive(Clone)]
pub struct Host {
    pub name: String,
    pub port: u16,
}

pub fn check_known_hosts(text: &str) -> Result<(), String> {
    match entries(text)?.len() {
        0 => Err("it has no entry. Give the output of ssh-keyscan.".into()),
        _ => Ok(()),
    }
}

pub fn knows(text: &str, host: &Host) -> bool {
    !keys_for(text, host).is_empty()
}

/// The keys that are pinned for a host, and not revoked. A certificate authority's is not a host's key.
pub(super) fn keys_for(text: &str, host: &Host) -> Vec<PublicKey> {
    let (all, name) = (entries(text).unwrap_or_default(), host.to_string().to_lowercase());
    let matches = |pattern: &str| {
        let expression = regex::escape(&pattern.to_lowercase()).replace(r"\*", ".*").replace(r"\?", ".");
        Regex::new(&format!("^{expression}$"))
            .is_ok_and(|it| it.is_match(&name) || it.is_match(&format!("[{}]:{}", host.name, host.port)))
    };
    let is_for_host = |entry: &&Entry| match entry.host_patterns() {
        HostPatterns::Patterns(all) => {
            all.iter().any(|it| matches(it)) && !all.iter().filter_map(|it| it.strip_prefix('!')).any(matches)
        }
        HostPatterns::HashedName { salt, hash } => {
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes(), hash).is_ok()
        }
    };
    let is_marked = |key: &PublicKey| {
        all.iter().any(|entry| entry.marker().is_some() && entry.public_key().key_data() == key.key_data())
    };
    all.iter().filter(is_for_host).map(|entry| entry.public_key().clone()).filter(|key| !is_marked(key)).collect()
}

fn entries(text: &str) -> Result<Vec<Entry>, String> {
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).enumerate();
    (lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')))
        .map(|(index, line)| {
            line.parse()
                .map_err(|_| format!("line {} is not `host key-type key`. Give the output of ssh-keyscan.", index + 1))
        })
        .collect()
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
