//! Runs one command on a host whose key is pinned.

use std::{sync::Arc, time::Duration};

use russh::{
    Channel, ChannelMsg, client,
    keys::{PrivateKeyWithHashAlg, PublicKeyOrCertificate},
};
use ssh_key::{Algorithm, HashAlg, PublicKey};

use super::{Host, Key, OtherKey, algorithms::offering, known_hosts::keys_for, scan};
use crate::tcp;

pub struct Login {
    pub host: Host,
    pub user: String,
    pub key: Box<Key>,
    pub known_hosts: String,
    /// Host key algorithms to offer, in order. With none, those of the pinned keys.
    pub algorithms: Vec<String>,
}

pub struct Command {
    channel: Channel<client::Msg>,
    _connection: client::Handle<Pinned>,
}

pub enum Failure {
    OtherKey(OtherKey),
    Other(String),
}

impl Login {
    pub async fn run(&self, command: &str) -> Result<Command, Failure> {
        let (host, pinned) = (&self.host, keys_for(&self.known_hosts, &self.host));
        // Asking only for what is pinned keeps the host from showing a good key of another type.
        let mut algorithms: Vec<Algorithm> = self.algorithms.iter().filter_map(|name| name.parse().ok()).collect();
        if algorithms.is_empty() {
            let rsa = [HashAlg::Sha512, HashAlg::Sha256].map(|hash| Algorithm::Rsa { hash: Some(hash) });
            algorithms = pinned
                .iter()
                .flat_map(|key| if key.algorithm().is_rsa() { rsa.to_vec() } else { vec![key.algorithm()] })
                .collect();
        }
        let preferred = offering(algorithms);
        let config =
            client::Config { preferred, inactivity_timeout: Some(Duration::from_secs(120)), ..Default::default() };
        let start = async {
            let stream = tcp::connect(&host.name, host.port).await?;
            let mut connection = client::connect_stream(config.into(), stream, Pinned(pinned)).await?;
            let hash = if self.key.algorithm() == "rsa" {
                connection.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha512))
            } else {
                None
            };
            let key = PrivateKeyWithHashAlg::new(Arc::new(self.key.0.clone()), hash);
            if !connection.authenticate_publickey(&self.user, key).await?.success() {
                return Err(russh::Error::NotAuthenticated);
            }
            let channel = connection.channel_open_session().await?;
            channel.exec(true, command).await?;
            Ok(Command { channel, _connection: connection })
        };
        let started = tokio::time::timeout(Duration::from_secs(30), start).await;
        let problem = match started.unwrap_or(Err(russh::Error::ConnectionTimeout)) {
            Ok(command) => return Ok(command),
            Err(russh::Error::UnknownKey | russh::Error::NoCommonAlgo { kind: russh::AlgorithmKind::Key, .. }) => {
                let shown = scan(host).await.map_err(Failure::Other)?;
                return Err(Failure::OtherKey(OtherKey::new(host, &self.known_hosts, &shown)));
            }
            Err(russh::Error::NotAuthenticated) => {
                format!("{host} does not accept the key {} for {}. Add it there.", self.key.fingerprint(), self.user)
            }
            Err(other) => format!("SSH to {host} failed: {other}. Check the URL and the network."),
        };
        Err(Failure::Other(problem))
    }
}

impl Command {
    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), String> {
        let sent = async {
            self.channel.data(bytes).await?;
            self.channel.eof().await
        };
        sent.await.map_err(|error| format!("The SSH connection broke: {error}. Run again."))
    }

    /// Until `is_complete` says so, or the command ends. One that ends without output has failed.
    pub async fn read(&mut self, limit: usize, mut is_complete: impl FnMut(&[u8]) -> bool) -> Result<Vec<u8>, String> {
        let (mut output, mut errors) = (Vec::new(), Vec::new());
        while !is_complete(&output) {
            match self.channel.wait().await {
                _ if output.len() + errors.len() > limit => {
                    return Err(format!("The server sent more than {} MiB.", limit >> 20));
                }
                Some(ChannelMsg::Data { data }) => output.extend_from_slice(&data),
                Some(ChannelMsg::ExtendedData { data, .. }) => errors.extend_from_slice(&data),
                Some(ChannelMsg::Close) | None => break,
                Some(_) => {}
            }
        }
        if output.is_empty() {
            Err(format!("The server says: {}", String::from_utf8_lossy(&errors).trim()))
        } else {
            Ok(output)
        }
    }
}

struct Pinned(Vec<PublicKey>);

impl client::Handler for Pinned {
    type Error = russh::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        Ok(
            matches!(shown, PublicKeyOrCertificate::PublicKey { key, .. } if self.0.iter().any(|it| it.key_data() == key.key_data())),
        )
    }
}
