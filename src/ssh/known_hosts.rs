//! Pinned host keys, in the format of OpenSSH's `known_hosts`.

use std::{fmt, str::FromStr};

use ssh_key::known_hosts::{Entry, HostPatterns};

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

/// False only if it is certain that no entry is for the host: hashed names and wildcards get the benefit of the doubt.
pub fn knows(text: &str, host: &Host) -> bool {
    let names = [host.to_string(), format!("[{}]:{}", host.name, host.port)];
    entries(text).unwrap_or_default().iter().any(|entry| match entry.host_patterns() {
        HostPatterns::Patterns(all) => {
            all.iter().any(|it| it.contains(['*', '?']) || names.iter().any(|name| name.eq_ignore_ascii_case(it)))
        }
        HostPatterns::HashedName { .. } => true,
    })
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
