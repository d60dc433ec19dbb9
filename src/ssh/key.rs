//! A private key. No error quotes it.

use ssh_key::{
    Algorithm, EcdsaCurve, HashAlg, LineEnding, PrivateKey, PublicKey, getrandom::SysRng, rand_core::UnwrapErr,
};

pub const ALGORITHMS: [&str; 3] = ["ed25519", "ecdsa", "rsa"];

pub struct Key(pub(super) PrivateKey);

/// We read more forms of a key than Flux does, and Flux is given the text as it came.
pub fn why_flux_cannot_read(text: &str) -> Option<&'static str> {
    let signs = [" -----BEGIN", "\t-----BEGIN", "PuTTY-User-Key-File", "BEGIN ENCRYPTED PRIVATE KEY"];
    signs.iter().any(|sign| text.contains(sign)).then_some(
        "Flux reads no key that is indented, in PuTTY's form or in encrypted PKCS #8. Give it as `ssh-keygen` writes it.",
    )
}

impl Key {
    /// OpenSSH, PKCS#8, or the older PEM forms.
    pub fn parse(text: &str, passphrase: Option<&str>) -> Result<Self, String> {
        russh::keys::decode_secret_key(text.trim(), passphrase).map(Self).map_err(|error| match (error, passphrase) {
            _ if text.trim_start().starts_with("ssh-") || text.contains("PUBLIC KEY") => {
                "this is a public key. Give the private one.".into()
            }
            (russh::keys::Error::KeyIsEncrypted, _) => "the key is encrypted. Give its passphrase too.".into(),
            (_, Some(_)) => "the key does not parse, or the passphrase is wrong. Check both.".into(),
            (_, None) => "the key does not parse. Give the text of the key file, not its path or its base64.".into(),
        })
    }

    /// P-384 for `ecdsa`, as Flux makes, and 4096 bits for `rsa`, which takes seconds.
    pub fn generate(algorithm: &str) -> Result<Self, String> {
        let algorithm = match algorithm {
            "ecdsa" => Algorithm::Ecdsa { curve: EcdsaCurve::NistP384 },
            "rsa" => Algorithm::Rsa { hash: None },
            _ => Algorithm::Ed25519,
        };
        PrivateKey::random(&mut UnwrapErr(SysRng), algorithm).map(Self).map_err(|error| error.to_string())
    }

    pub fn algorithm(&self) -> &'static str {
        match self.0.algorithm() {
            Algorithm::Ecdsa { .. } => "ecdsa",
            Algorithm::Rsa { .. } => "rsa",
            _ => "ed25519",
        }
    }

    pub fn private_text(&self) -> Result<String, String> {
        self.0.to_openssh(LineEnding::LF).map(|text| text.to_string()).map_err(|error| error.to_string())
    }

    /// As in `authorized_keys`, with no comment and no line break.
    pub fn public_line(&self) -> String {
        PublicKey::from(self.0.public_key().key_data().clone()).to_string()
    }

    /// As `ssh-keygen -Y sign` makes it.
    pub fn sign(&self, namespace: &str, message: &[u8]) -> Result<String, String> {
        self.0
            .sign(namespace, HashAlg::Sha512, message)
            .and_then(|it| it.to_pem(LineEnding::LF))
            .map_err(|error| error.to_string())
    }

    pub fn fingerprint(&self) -> String {
        self.0.fingerprint(HashAlg::Sha256).to_string()
    }
}
