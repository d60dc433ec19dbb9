//! The resource `flux_deploy_key`.

use async_trait::async_trait;

use super::{
    checks::{self, conflict},
    configured::Flux,
    identity, run,
    timeouts::{Action, Timeouts},
};
use crate::{
    cluster::{Address, resource::SECRETS},
    deploy_key::{self, KeyRecord, StoredKey, Wanted},
    flux::names::DEFAULT_NAMESPACE,
    operation::Error,
    ssh::{self, Host, Key, OtherKey},
    terraform::{
        Block, Call, Change, Diagnostic, Failure, IdentityPart, Map, Report, Resource, Schema, Stored, Value,
        attributes, computed, optional,
    },
};

attributes! {
    struct Args {
        /// Name a key of the provider's `clusters` to work on that cluster. Without it, the provider's `kubernetes` is
        /// used.
        cluster: String = optional().replaces(),
        /// The key's Secret goes in this namespace, which is created if it is missing and never deleted.
        namespace: String = optional().default_to(DEFAULT_NAMESPACE).replaces().check(checks::dns_label),
        /// The key's Secret has this name, which you then give to `sync.existing_secret`.
        name: String = optional().default_to(DEFAULT_NAMESPACE).replaces().check(checks::dns_name),
        /// The key is made with this algorithm: `ecdsa` is P-384, and `rsa` has 4096 bits. A change makes a new key.
        /// The default is `ed25519`.
        algorithm: String = optional().or_computed().one_of(&ssh::ALGORITHMS),
        /// Give the Git host's keys, as `ssh-keyscan` prints them. Set either this or `scan_host`.
        known_hosts: String = optional().or_computed().check(ssh::check_known_hosts),
        /// This `host` or `host:port` is asked for its keys once, from where Terraform runs. Nothing vouches for that
        /// first answer, and no later one replaces it.
        scan_host: String = optional().check(|text| text.parse::<Host>().map(drop)),
        /// A change to any of these values makes a new key, in the same Secret.
        triggers: Map<String> = optional(),
        /// Limit how long each action may take, with durations such as `90s` or `10m`.
        timeouts: Timeouts = optional(),
        /// The ID is `namespace/name`, or `cluster/namespace/name` on a named cluster.
        id: String = computed(),
        /// This is the public key to give to the Git host, as a line of `authorized_keys`.
        public_key: String = computed(),
        /// This is the key's fingerprint, in the form `SHA256:…`.
        fingerprint: String = computed(),
    }
}

pub(super) struct DeployKey;

#[async_trait]
impl Resource<Flux> for DeployKey {
    fn schema(&self) -> Schema {
        Schema::of::<Args>(1, "Makes an SSH key in a cluster Secret. Only its public half reaches Terraform.")
    }

    fn identity(&self) -> &'static [IdentityPart] {
        identity::OF_DEPLOY_KEY
    }

    fn validate(&self, config: &Value, report: &Report) {
        let args = Args::read(config);
        conflict(&args.known_hosts, &args.scan_host, report);
        if args.known_hosts.is_unset() && args.scan_host.is_unset() {
            report.add(
                args.known_hosts.error("Missing argument", "Flux needs the Git host's keys. Set this or scan_host."),
            );
        }
    }

    async fn read(&self, call: &Call<Flux>, mut stored: Stored) -> Result<Option<Stored>, Diagnostic> {
        let Some(op) = run::operation(call, &stored.state, Action::Read)? else { return Ok(Some(stored)) };
        let record = KeyRecord { has_successor: false, ..run::private(&stored)? };
        let refresh =
            async { Ok((op.is_on(&record.cluster).await?, deploy_key::read(&op, &address(&stored.state)).await?)) };
        let found = match run::unless_forgotten(call, &op, op.run(refresh).await)? {
            Some((true, Some(found))) => found,
            // A resource that has scanned its host stays in state without its Secret, or it would trust a new scan.
            Some((true, None)) if Args::read(&stored.state).scan_host.is_unset() => return Ok(None),
            None => return Ok(None),
            // The record still names its cluster. With no key in state, the plan makes one here.
            Some((_, None) | (false, _)) => {
                describe(None, &mut stored.state);
                return Ok(Some(run::stored(stored.state, &record)));
            }
        };
        describe(found.key.as_ref(), &mut stored.state);
        // With `scan_host`, a configured empty string must stay as it is.
        if stored.state.get("known_hosts").as_str() != Some("") {
            stored.state.set("known_hosts", found.known_hosts);
        }
        Ok(Some(run::stored(stored.state, &record)))
    }

    async fn plan(&self, call: &Call<Flux>, change: Change) -> Result<Value, Diagnostic> {
        let Change { prior, config, mut planned } = change;
        let args = Args::read(&config);
        call.provider.target(&args.cluster)?;
        planned.set("id", run::id(&args.cluster, &[&args.namespace, &args.name]));
        let record: KeyRecord = prior.as_ref().map_or(Ok(KeyRecord::default()), run::private)?;
        let before = prior.map_or(Value::Null, |prior| prior.state);
        if before.is_null() {
            call.provider.notes.note_planned_create("key", &planned);
        }
        let is_new_algorithm = !args.algorithm.is_unset() && config.get("algorithm") != before.get("algorithm");
        if before.get("public_key").is_null() || is_new_algorithm || is_triggered(&config, &before, &record) {
            ["public_key", "fingerprint"].into_iter().for_each(|name| planned.set(name, Value::Unknown));
            if planned.get("algorithm").is_null() {
                planned.set("algorithm", Value::Unknown);
            }
        }
        // Only an update puts our mark on the Secret, in place of that of the resource that had it.
        if record.is_imported {
            planned.set("fingerprint", Value::Unknown);
        }
        if config.get("known_hosts").is_null() {
            planned.set(
                "known_hosts",
                if must_scan(&config, &before, &record) { Value::Unknown } else { record.scanned.into() },
            );
        }
        Ok(planned)
    }

    async fn plan_delete(&self, call: &Call<Flux>, stored: &mut Stored, _: &Value) -> Result<(), Diagnostic> {
        set_successor(stored, call.provider.notes.has_successor("key", stored))
    }

    async fn plan_replacement(&self, call: &Call<Flux>, old: &mut Stored, planned: &Value) -> Result<(), Diagnostic> {
        // This is the last moment to refuse: once the old key is deleted, a second run would not know what was trusted.
        if let Some(Ok(host)) = Args::read(planned).scan_host.text().map(str::parse::<Host>)
            && let Some(trusted) =
                call.provider.notes.known_hosts(&host, &[&Args::read(&old.state).known_hosts.value()])
        {
            let limit = run::limit(call, planned, Action::Read);
            let scanned = limit.bound(Box::pin(scan(&host, Some(trusted)))).await;
            scanned.map_err(|cutoff| limit.describe(cutoff, "scanning the host", ""))??;
        }
        set_successor(old, false)
    }

    async fn apply(&self, call: &Call<Flux>, change: Change) -> Result<Stored, Failure> {
        let Change { prior, config, mut planned } = change;
        let (args, action) = (Args::read(&config), if prior.is_some() { Action::Update } else { Action::Create });
        let mut record: KeyRecord = prior.as_ref().map_or(Ok(KeyRecord::default()), run::private)?;
        let before = prior.map_or(Value::Null, |prior| prior.state);
        let op = run::required_operation(call, &planned, action)?;
        let algorithm = planned.get("algorithm").as_str().filter(|it| !it.is_empty()).map(String::from);
        let is_triggered = is_triggered(&config, &before, &record);
        let recorded = (record.cluster.clone(), record.owner.clone());
        let write = async {
            if let Some(Ok(host)) =
                args.scan_host.text().map(str::parse::<Host>).filter(|_| must_scan(&config, &before, &record))
            {
                let stored = deploy_key::read(&op, &address(&planned)).await?;
                let in_secret = stored.map(|stored| stored.known_hosts).unwrap_or_default();
                record.scanned =
                    scan(&host, call.provider.notes.known_hosts(&host, &[&in_secret, &record.scanned])).await?;
            }
            let known_hosts = args.known_hosts.owned().unwrap_or(record.scanned.clone());
            let wanted = Wanted {
                algorithm: algorithm.as_deref(),
                known_hosts: &known_hosts,
                is_triggered,
                promised: planned.get("public_key").as_str(),
            };
            deploy_key::write(&op, &address(&planned), wanted, &mut record).await
        };
        let key = match op.run(write).await {
            Ok(key) => key,
            Err(error) if recorded == (record.cluster.clone(), record.owner.clone()) => {
                return Err(Diagnostic::from(error).into());
            }
            // The Secret may have been written. The old arguments stay, so that the next plan still has the change to finish.
            Err(error) => {
                let left = run::stored(if before.is_null() { planned } else { before }, &record);
                return Err(Failure { error: error.into(), left: Some(left.into()) });
            }
        };
        describe(Some(&key), &mut planned);
        if config.get("known_hosts").is_null() {
            planned.set("known_hosts", &record.scanned);
        }
        Ok(run::stored(planned, &record))
    }

    async fn delete(&self, call: &Call<Flux>, stored: &mut Stored) -> Result<(), Diagnostic> {
        let (op, record): (_, KeyRecord) =
            (run::required_operation(call, &stored.state, Action::Delete)?, run::private(stored)?);
        call.provider.notes.note_known_hosts(&Args::read(&stored.state).known_hosts.value());
        if record.has_successor || call.provider.notes.has_successor("key", stored) {
            return Ok(());
        }
        run::unless_forgotten(call, &op, op.run(deploy_key::delete(&op, &address(&stored.state), &record)).await)
            .map(drop)
    }

    async fn import(&self, call: &Call<Flux>, id: &str) -> Result<Stored, Diagnostic> {
        let mut parts = id.rsplitn(3, '/');
        let mut state = Value::map([
            ("id", Some(id)),
            ("name", parts.next()),
            ("namespace", parts.next()),
            ("cluster", parts.next()),
        ]);
        if state.get("namespace").is_null() {
            return Err(Diagnostic::error("Invalid import ID", "Give `namespace/name` or `cluster/namespace/name`."));
        }
        let (op, address) = (run::required_operation(call, &state, Action::Read)?, address(&state));
        let Some(StoredKey { key: Some(key), .. }) = op.run(deploy_key::read(&op, &address)).await? else {
            return Err(Diagnostic::error(
                format!("{address} holds no SSH key"),
                "Name a Secret that has a private key under `identity`.",
            ));
        };
        describe(Some(&key), &mut state);
        let cluster = op.cluster.identity().await?.to_owned();
        Ok(run::stored(state, &KeyRecord { cluster, is_imported: true, ..KeyRecord::default() }))
    }
}

/// Keys that are trusted already stay as they are, provided that the host still shows one of them.
async fn scan(host: &Host, trusted: Option<String>) -> Result<String, Error> {
    let failed =
        |problem| Error::refusal("Cannot scan the host", format!("scan_host: {problem}. Set known_hosts instead."));
    let shown = ssh::scan(host).await.map_err(failed)?;
    let Some(trusted) = trusted else { return Ok(shown) };
    let keys = OtherKey::new(host, &trusted, &shown);
    if keys.is_among_the_pinned() {
        return Ok(trusted);
    }
    let remedy = "If the host's owner confirms a fingerprint that is shown, accept its key by giving it in known_hosts, \
                  in place of scan_host.";
    Err(Error::refusal("The Git host's key has changed", format!("{keys}\n\n{remedy}")))
}

fn set_successor(stored: &mut Stored, has_successor: bool) -> Result<(), Diagnostic> {
    *stored = run::stored(stored.state.clone(), &KeyRecord { has_successor, ..run::private(stored)? });
    Ok(())
}

/// An import cannot know the triggers, so their first value changes nothing.
fn is_triggered(config: &Value, before: &Value, record: &KeyRecord) -> bool {
    !record.is_imported && config.get("triggers") != before.get("triggers")
}

fn must_scan(config: &Value, before: &Value, record: &KeyRecord) -> bool {
    record.scanned.is_empty() || config.get("scan_host") != before.get("scan_host")
}

fn address(state: &Value) -> Address {
    let args = Args::read(state);
    SECRETS.named(&args.namespace.value(), &args.name.value())
}

fn describe(key: Option<&Key>, state: &mut Value) {
    state.set("public_key", key.map(Key::public_line));
    state.set("fingerprint", key.map(Key::fingerprint));
    if let Some(key) = key.filter(|_| state.get("algorithm").as_str() != Some("")) {
        state.set("algorithm", key.algorithm());
    }
}
