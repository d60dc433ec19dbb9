//! Asks a host for its keys, as `ssh-keyscan` does. Nothing vouches for the answer.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use russh::{client, keys::PublicKeyOrCertificate};
use ssh_key::{Algorithm, EcdsaCurve, HashAlg};

use super::{Host, algorithms::offering};
use crate::tcp;

const PATIENCE: Duration = Duration::from_secs(20);

/// One `known_hosts` line for each type of key that the host has.
pub async fn scan(host: &Host) -> Result<String, String> {
    let ecdsa =
        [EcdsaCurve::NistP256, EcdsaCurve::NistP384, EcdsaCurve::NistP521].map(|curve| Algorithm::Ecdsa { curve });
    let rsa = [HashAlg::Sha512, HashAlg::Sha256].map(|hash| Algorithm::Rsa { hash: Some(hash) });
    let mut lines = String::new();
    for algorithms in [vec![Algorithm::Ed25519], ecdsa.into(), rsa.into()] {
        let shown = Arc::new(OnceLock::new());
        let config = client::Config { preferred: offering(algorithms), ..Default::default() };
        let connect = async {
            let stream = tcp::connect(&host.name, host.port).await?;
            client::connect_stream(config.into(), stream, Recorder(shown.clone())).await
        };
        let result = tokio::time::timeout(PATIENCE, connect)
            .await
            .map_err(|_| format!("{host} did not answer in {PATIENCE:?}"))?;
        match (shown.get(), result) {
            (Some(key), _) => lines += &format!("{host} {key}\n"),
            // Only a host that was reached can lack a type of key.
            (None, Err(russh::Error::IO(error)))
                if error.kind() != std::io::ErrorKind::UnexpectedEof && lines.is_empty() =>
            {
                return Err(format!("cannot reach {host}: {error}"));
            }
            (None, result) => log::debug!("{host} showed no key of one type: {:?}", result.err()),
        }
    }
    if lines.is_empty() { Err(format!("{host} showed no SSH host key")) } else { Ok(lines) }
}

struct Recorder(Arc<OnceLock<String>>);

impl client::Handler for Recorder {
    type Error = russh::Error;

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        if let PublicKeyOrCertificate::PublicKey { key, .. } = shown {
            self.0.get_or_init(|| key.to_string());
        }
        Ok(false)
    }
}
