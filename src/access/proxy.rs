//! Which proxy, if any, leads to the API server. The choice is kubectl's.
//!
//! kube makes it only while it loads a kubeconfig in its own way, and would use the environment's proxy for loopback.

use std::{env, net::IpAddr};

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use ipnet::IpNet;

use super::{Error, endpoint::Endpoint};

impl Endpoint {
    /// A proxy that is set outright is always used, while one from the environment yields to `NO_PROXY` and is never
    /// used for loopback.
    pub fn proxy(&self) -> Result<Option<Intercept>, Error> {
        let Some(url) = &self.cluster.proxy_url else {
            return Ok(from_environment(&self.uri, |name| env::var(name).ok()));
        };
        let proxy = Matcher::builder().all(url.as_str()).build().intercept(&self.uri);
        let usable = proxy.filter(|proxy| !proxy.uri().scheme_str().is_some_and(|it| it.starts_with("socks4")));
        let unusable = || Error::Settings("proxy_url must begin with http://, https:// or socks5://.".into());
        usable.map(Some).ok_or_else(unusable)
    }
}

fn from_environment(server: &Uri, lookup: impl Fn(&str) -> Option<String>) -> Option<Intercept> {
    let variable =
        |name: &str| lookup(name).filter(|it| !it.is_empty()).or(lookup(&name.to_lowercase())).unwrap_or_default();
    let exemptions = format!("{},localhost,127.0.0.0/8,::1", variable("NO_PROXY")).to_lowercase();
    if exemptions.split(',').any(|entry| exempts(entry.trim(), server)) {
        return None;
    }
    Matcher::builder().https(variable("HTTPS_PROXY")).http(variable("HTTP_PROXY")).build().intercept(server)
}

/// hyper's own matcher follows curl, which knows neither ports nor `*.example.com`.
fn exempts(entry: &str, server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let address = host.parse::<IpAddr>().ok();
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let (name, port) = split_port(entry);
    let server_port = server.port_u16().unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 });
    if name.is_empty() || !(port.is_empty() || port == server_port.to_string()) {
        return false;
    }
    if address.is_some() {
        return name.parse().ok() == address;
    }
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => host == name || host.ends_with(&format!(".{name}")),
    }
}

/// The port is empty if there is none. An IPv6 address has one only after brackets.
fn split_port(entry: &str) -> (&str, &str) {
    match entry.rsplit_once(':') {
        Some((name, port)) if name.ends_with(']') || !name.contains(':') => (name.trim_matches(['[', ']']), port),
        _ => (entry, ""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environments_proxy_yields_to_no_proxy_and_loopback() {
        for (no_proxy, server, is_proxied) in [
            ("", "api.example", true),
            ("", "127.0.0.1:6443", false),
            ("", "[::1]:6443", false),
            ("*", "192.0.2.7", false),
            ("other.example, API.example", "api.example", false),
            ("api.example", "myapi.example", true),
            ("inside.example", "api.inside.example", false),
            (".inside.example", "api.inside.example", false),
            (".inside.example", "inside.example", true),
            ("*.inside.example", "api.inside.example", false),
            ("api.example:6443", "api.example:6443", false),
            ("api.example:6443", "api.example", true),
            ("api.example:443", "api.example", false),
            ("192.0.2.7:6443", "192.0.2.7:6443", false),
            ("192.0.2.0/24", "192.0.2.7:6443", false),
            ("2.7", "192.0.2.7", true),
            ("2001:db8::1", "[2001:db8::1]:6443", false),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", false),
            ("[2001:db8::1]:6443", "[2001:db8::1]", true),
        ] {
            let lookup = |name: &str| match name {
                "https_proxy" => Some("http://proxy.example:3128".to_owned()),
                "NO_PROXY" => Some(no_proxy.to_owned()),
                _ => None,
            };
            let proxy = from_environment(&format!("https://{server}").parse().unwrap(), lookup);
            assert_eq!(proxy.is_some(), is_proxied, "{server} with NO_PROXY={no_proxy}");
        }
    }
}
