//! An SSH key that lives in a cluster Secret, and whose private half goes nowhere else.

mod plan;
mod record;

pub use plan::Wanted;
use plan::{KeySource, Refusal};
use record::OWNER;
pub use record::{KeyRecord, StoredKey};

use crate::{
    cluster::{Address, Live, Writer},
    flux::{
        names::{DEFAULT_NAMESPACE, NEVER_PRUNE},
        sync,
    },
    manifest::Object,
    operation::{Error, Operation},
    ssh::Key,
};

pub async fn read(op: &Operation, address: &Address) -> Result<Option<StoredKey>, Error> {
    Ok(op.cluster.get(address).await?.map(|secret| {
        let passphrase = Some(secret.datum("password")).filter(|it| !it.is_empty());
        StoredKey {
            key: Key::parse(&secret.datum("identity"), passphrase.as_deref()).ok(),
            known_hosts: secret.datum("known_hosts"),
            secret: Live::new(&address.resource, secret),
        }
    }))
}

/// Gives the key that the Secret then holds. A refusal leaves the record as it was. Otherwise it names the Secret's owner
/// before the write is sent, so that one whose reply never comes is still cleaned up.
pub async fn write(
    op: &Operation,
    address: &Address,
    wanted: Wanted<'_>,
    record: &mut KeyRecord,
) -> Result<Key, Error> {
    op.begin("storing the deploy key");
    let (cluster, stored) = (op.cluster.identity().await?, read(op, address).await?);
    let source = plan::write(&wanted, record, cluster, stored.as_ref()).map_err(|refusal| refusal.about(address))?;
    let seen = stored.as_ref().map(|stored| stored.secret.object.clone());
    let (identity, key) = match (source, stored) {
        (KeySource::Stored, Some(StoredKey { key: Some(key), secret, .. })) => (secret.datum("identity"), key),
        _ => generate(wanted.algorithm.unwrap_or_default().to_owned()).await?,
    };

    let owner = if record.owner.is_empty() { format!("{:016x}", fastrand::u64(..)) } else { record.owner.clone() };
    let data = [
        ("identity", identity),
        ("identity.pub", key.public_line() + "\n"),
        ("known_hosts", wanted.known_hosts.to_owned()),
    ];
    let mut secret = sync::secret(&address.namespace, &address.name, None, data);
    secret.annotate(OWNER, &owner);
    // The key often comes before the Flux that uses it, and so makes its namespace.
    let mut namespace = Object::new("v1", "Namespace", "", &address.namespace);
    if address.namespace == DEFAULT_NAMESPACE {
        namespace.annotate(NEVER_PRUNE.0, NEVER_PRUNE.1);
    }
    op.ensure_namespace(writer(op), &namespace).await?;
    let before = record.clone();
    // Terraform destroys what a failed create leaves, which must not befall a key that was there before it.
    if seen.is_none() || before.cluster == cluster {
        (record.cluster, record.owner) = (cluster.to_owned(), owner.clone());
    }
    match writer(op).apply_over(address, &secret, seen.as_ref()).await {
        Ok(_) => {}
        // Our own write conflicts too, if its reply was lost and it was sent again.
        Err(error) if error.is_conflict() => {
            let is_written = |live: &Object| {
                live.annotation(OWNER) == Some(&owner)
                    && secret.data().iter().all(|(key, value)| live.datum(key) == *value)
            };
            if !op.cluster.get(address).await?.as_ref().is_some_and(is_written) {
                *record = before;
                return Err(Refusal::ChangedMeanwhile.about(address));
            }
        }
        Err(error) if error.is_final_refusal() => {
            *record = before;
            return Err(error.into());
        }
        Err(error) => return Err(error.into()),
    }
    *record = KeyRecord { cluster: cluster.to_owned(), owner, scanned: record.scanned.clone(), ..KeyRecord::default() };
    Ok(key)
}

pub async fn delete(op: &Operation, address: &Address, record: &KeyRecord) -> Result<(), Error> {
    op.begin("deleting the deploy key");
    let Some(stored) = read(op, address).await? else { return Ok(()) };
    if plan::is_ours(&stored, record, op.cluster.identity().await?) {
        return op.delete_and_wait(writer(op), &stored.secret).await;
    }
    op.warn(format!("{address} was left in place"), "This resource did not write it, or another has taken it over.");
    Ok(())
}

/// Gives the private key's text too.
async fn generate(algorithm: String) -> Result<(String, Key), Error> {
    let failed = |problem: String| Error::refusal("Cannot make an SSH key", problem);
    let made = tokio::task::spawn_blocking(move || Key::generate(&algorithm)).await;
    let key = made.map_err(|error| failed(error.to_string()))?.map_err(failed)?;
    Ok((key.private_text().map_err(failed)?, key))
}

#[expect(clippy::disallowed_methods, reason = "this is the deploy key's executor")]
fn writer(op: &Operation) -> Writer<'_> {
    op.cluster.writer()
}
