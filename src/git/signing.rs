//! Signatures on commits, by an OpenPGP key or an SSH key.

use pgp::{
    composed::{Deserializable, DetachedSignature, SignedSecretKey, SignedSecretSubKey},
    crypto::hash::HashAlgorithm,
    types::{KeyDetails, SigningKey},
};

use crate::ssh::Key;

pub enum Signer {
    Ssh(Box<Key>),
    OpenPgp { ring: Vec<u8>, key_id: Option<String>, passphrase: String },
}

impl Signer {
    pub(super) fn sign(&self, commit: &[u8]) -> Result<String, String> {
        match self {
            Self::Ssh(key) => key.sign("git", commit),
            Self::OpenPgp { ring, key_id, passphrase } => {
                let keys = SignedSecretKey::from_reader_many(&ring[..])
                    .and_then(|(keys, _)| keys.collect::<Result<Vec<_>, _>>());
                let keys = keys
                    .map_err(|_| "git.gpg_key_ring does not parse. Give the output of `gpg --export-secret-keys`.")?;
                let key = choose(&keys, key_id.as_deref())
                    .ok_or("git.gpg_key_ring has no secret key, or none with git.gpg_key_id. Check both.")?;
                let signed = DetachedSignature::sign_binary_data(
                    rand::thread_rng(),
                    &Box::new(key),
                    &passphrase.as_str().into(),
                    HashAlgorithm::Sha512,
                    commit,
                );
                signed
                    .and_then(|it| it.to_armored_string(Default::default()))
                    .map_err(|error| format!("{error}. Check git.gpg_passphrase."))
            }
        }
    }
}

/// As in gpg, naming a primary key means its latest signing subkey, if it has one.
fn choose<'a>(keys: &'a [SignedSecretKey], id: Option<&str>) -> Option<&'a dyn SigningKey> {
    let id = id.unwrap_or_default().trim_start_matches("0x").to_lowercase();
    let is_named = |key: &dyn KeyDetails| hex::encode(key.fingerprint().as_bytes()).ends_with(&id);
    let signs = |subkey: &&SignedSecretSubKey| subkey.signatures.iter().any(|binding| binding.key_flags().sign());
    keys.iter().find_map(|key| {
        let is_primary = is_named(&key.primary_key);
        let subkey = key.secret_subkeys.iter().rev().filter(signs).find(|subkey| is_primary || is_named(&subkey.key));
        subkey.map(|subkey| &subkey.key as &dyn SigningKey).or(is_primary.then_some(&key.primary_key as _))
    })
}
