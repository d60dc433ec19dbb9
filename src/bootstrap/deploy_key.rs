//! An SSH key that lives in a cluster Secret, and whose private half goes nowhere else.

use serde::{Deserialize, Serialize};

use crate::{
    cluster::{Address, FIELD_MANAGER},
    flux::sync,
    manifest::Object,
    operation::{Error, Operation},
    ssh::Key,
};

/// Its value is the resource that last took the key. A stored format.
const OWNER: &str = "terraform-provider-flux/deploy-key";

/// In private state. A stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KeyRecord {
    pub cluster: String,
    /// Empty for an imported Secret that has no mark yet.
    pub owner: String,
    /// What `scan_host` showed. It is asked once, so that a later impostor is not trusted.
    pub scanned: String,
    pub is_imported: bool,
    pub has_successor: bool,
}

pub struct StoredKey {
    /// Nothing if the Secret holds none that parses.
    pub key: Option<Key>,
    pub known_hosts: String,
    pub owner: String,
    secret: Object,
}

pub async fn read(op: &Operation, address: &Address) -> Result<Option<StoredKey>, Error> {
    Ok(op.cluster.get(address).await?.map(|secret| {
        let passphrase = Some(secret.datum("password")).filter(|it| !it.is_empty());
        StoredKey {
            key: Key::parse(&secret.datum("identity"), passphrase.as_deref()).ok(),
            known_hosts: secret.datum("known_hosts"),
            owner: secret.annotation(OWNER).unwrap_or_default().to_owned(),
            secret,
        }
    }))
}

pub struct Wanted<'a> {
    /// Nothing for that of the key that is there, or else the default.
    pub algorithm: Option<&'a str>,
    pub known_hosts: &'a str,
    pub rotate: bool,
}

/// Gives the key that the Secret then holds.
pub async fn write(
    op: &Operation,
    address: &Address,
    wanted: Wanted<'_>,
    record: &mut KeyRecord,
) -> Result<Key, Error> {
    op.phase("storing the deploy key");
    let stored = read(op, address).await?;
    if stored.as_ref().is_some_and(|it| it.owner.is_empty() && !record.is_imported) {
        let detail = "Something else made it, and this provider never overwrites such a Secret. Import it, or choose another name.";
        return Err(Error::refusal(format!("{address} already exists"), detail));
    }
    op.ensure_namespace(&address.namespace).await?;
    let (old_key, old_secret) = stored.map(|it| (it.key, it.secret)).unzip();
    let failed = |problem: String| Error::refusal("Cannot make an SSH key", problem);
    let kept =
        old_key.flatten().filter(|key| !wanted.rotate && wanted.algorithm.is_none_or(|it| it == key.algorithm()));
    let (identity, key) = match kept.zip(old_secret) {
        Some((key, secret)) => (secret.datum("identity"), key),
        None => {
            let algorithm = wanted.algorithm.unwrap_or_default().to_owned();
            let made = tokio::task::spawn_blocking(move || Key::generate(&algorithm)).await;
            let key = made.map_err(|error| failed(error.to_string()))?.map_err(failed)?;
            (key.private_text().map_err(failed)?, key)
        }
    };
    if record.owner.is_empty() {
        record.owner = format!("{:016x}", fastrand::u64(..));
    }
    let data = [
        ("identity", identity),
        ("identity.pub", key.public_line() + "\n"),
        ("known_hosts", wanted.known_hosts.to_owned()),
    ];
    let mut secret = sync::secret(&address.namespace, &address.name, None, data);
    secret.annotate(OWNER, &record.owner);
    op.cluster.apply(address, &secret, FIELD_MANAGER).await?;
    record.cluster = op.cluster.identity().await?.to_owned();
    record.is_imported = false;
    Ok(key)
}

pub async fn delete(op: &Operation, address: &Address, record: &KeyRecord) -> Result<(), Error> {
    op.phase("deleting the deploy key");
    let Some(stored) = read(op, address).await? else { return Ok(()) };
    if record.cluster != op.cluster.identity().await? || stored.owner.is_empty() || stored.owner != record.owner {
        op.warn(
            format!("{address} was left in place"),
            "This resource did not write it, or another has taken it over.",
        );
        return Ok(());
    }
    op.delete_and_wait(address, &stored.secret).await
}
