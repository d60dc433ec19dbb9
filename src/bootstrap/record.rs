//! What a resource remembers of its installation, in private state. The form is a stored format: add to it only
//! fields that have a default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::manifest::{Document, Id, Reference, Role, digest};

const FORMAT: u32 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    format: u32,
    /// The cluster's identity. Empty until it is known.
    pub cluster: String,
    pub namespace: String,
    /// The value of our mark on the objects.
    pub owner: String,
    /// The mark that an import found. It counts as ours until an apply has replaced it everywhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) former_owner: Option<String>,
    pub standing: Standing,
    /// The provider version whose rendering the digests are of.
    pub rendered_by: String,
    /// Of Flux, as last asked for.
    pub version: Option<String>,
    /// Set by a plan in which another resource installs Flux in the same place.
    pub has_successor: bool,
    /// Flux applies these same objects from Git.
    pub(super) is_in_git: bool,
    pub(super) objects: Vec<Entry>,
    /// What a drain has had deleted and has not yet seen go. Nothing on the cluster lists it any more.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) draining: Vec<Draining>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Draining {
    pub deployer: Id,
    pub inventory: Vec<Reference>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// Found on the cluster, and not applied since. Its objects may lack our mark.
    #[default]
    Found,
    /// A create has begun, on a cluster that had no Flux.
    Creating,
    /// A create has begun over a Flux that was already there.
    TakingOver,
    /// An update has begun.
    Changing,
    Complete,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    #[serde(flatten)]
    pub reference: Reference,
    pub role: Role,
    /// Of the object as we last sent it.
    pub digest: String,
    /// Of our fields as the server then stored them.
    pub fingerprint: String,
    pub seen: Seen,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Seen {
    Applied,
    Drifted,
    Missing,
}

impl Record {
    pub fn new(namespace: &str) -> Self {
        let owner = format!("{namespace}/{:016x}", fastrand::u64(..));
        Self { format: FORMAT, namespace: namespace.to_owned(), owner, ..Self::default() }
    }

    /// State that has lost its private part opens as an installation still to be found.
    pub fn from_bytes(bytes: &[u8], namespace: &str) -> Result<Self, String> {
        if bytes.is_empty() || bytes == b"null" {
            return Ok(Self::new(namespace));
        }
        match serde_json::from_slice::<Self>(bytes) {
            Ok(record) if record.format == FORMAT => Ok(record),
            // Another provider's private state.
            Ok(record) if record.format == 0 => Ok(Self::new(namespace)),
            _ => Err("Its private state is damaged, or is from a newer provider. Upgrade the provider, or remove the \
                      resource from state and import it."
                .into()),
        }
    }

    pub fn is_blank(&self) -> bool {
        self.cluster.is_empty()
    }

    pub(super) fn has_mark(&self, mark: &str) -> bool {
        mark == self.owner || Some(mark) == self.former_owner.as_deref()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::json!(self).to_string().into_bytes()
    }

    /// What the cluster holds, in the form of the `objects` attribute.
    pub fn digests(&self) -> BTreeMap<String, String> {
        let told = |entry: &Entry| match entry.seen {
            Seen::Applied => Some(entry.digest.clone()),
            Seen::Drifted if entry.digest.is_empty() => Some("unmanaged".to_owned()),
            Seen::Drifted => Some("drifted".to_owned()),
            Seen::Missing => None,
        };
        let all = keyed(self.objects.iter().map(|entry| (entry.reference.id.clone(), told(entry))));
        all.into_iter().filter_map(|(key, digest)| Some((key, digest?))).collect()
    }

    /// What the last complete apply left.
    pub fn applied_digests(&self) -> BTreeMap<String, String> {
        keyed(self.objects.iter().map(|entry| (entry.reference.id.clone(), entry.digest.clone())))
    }

    /// For a Secret that another provider's resource made, whose state this one has taken over.
    pub fn inherit_secret(&mut self, name: &str) {
        self.put(Entry::unapplied(
            Reference::new("v1", "Secret", &self.namespace, name),
            Role::Credential,
            Seen::Drifted,
        ));
    }

    /// The user's own objects in Git are workloads like any other. We apply them first, but only Flux deletes them.
    pub(super) fn is_left_to_flux(&self, entry: &Entry) -> bool {
        self.is_in_git && entry.role == Role::Extra
    }

    pub(super) fn forget_left_to_flux(&mut self, which: impl Fn(&Id) -> bool) {
        let kept = self.objects.iter().filter(|entry| !(self.is_left_to_flux(entry) && which(entry.id())));
        self.objects = kept.cloned().collect();
    }

    pub fn credentials(&self) -> impl Iterator<Item = &Id> {
        self.objects.iter().filter(|entry| entry.role == Role::Credential).map(Entry::id)
    }

    pub fn images(&self) -> BTreeMap<String, String> {
        self.objects.iter().filter_map(|entry| Some((entry.reference.id.name.clone(), entry.image.clone()?))).collect()
    }

    pub(super) fn entry(&self, id: &Id) -> Option<&Entry> {
        self.position(id).ok().map(|index| &self.objects[index])
    }

    /// The document's entry, if the document is as it was last applied.
    pub(super) fn unchanged_entry(&self, document: &Document) -> Option<&Entry> {
        self.entry(&document.object.id()).filter(|entry| entry.digest == digest_of(document))
    }

    pub(super) fn put(&mut self, entry: Entry) {
        match self.position(&entry.reference.id) {
            Ok(index) => self.objects[index] = entry,
            Err(index) => self.objects.insert(index, entry),
        }
    }

    /// Entries are kept sorted.
    fn position(&self, id: &Id) -> Result<usize, usize> {
        self.objects.binary_search_by(|entry| entry.reference.id.cmp(id))
    }
}

impl Entry {
    /// For an object that we have not written yet.
    pub(super) fn unapplied(reference: Reference, role: Role, seen: Seen) -> Self {
        Self { reference, role, digest: String::new(), fingerprint: String::new(), seen, image: None }
    }

    pub(super) fn id(&self) -> &Id {
        &self.reference.id
    }
}

/// Even a hash would let a weak password be guessed from state.
pub(super) fn digest_of(document: &Document) -> String {
    if document.role == Role::Credential { "write-only".to_owned() } else { digest(&document.object) }
}

/// Keys are `Kind/namespace/name`. Where two groups have that in common, the later one's kind gets its group.
pub(super) fn keyed<T>(sorted: impl Iterator<Item = (Id, T)>) -> BTreeMap<String, T> {
    let mut all = BTreeMap::new();
    for (mut id, value) in sorted {
        if all.contains_key(&id.to_string()) {
            id.kind = format!("{}.{}", id.kind, id.group);
        }
        all.insert(id.to_string(), value);
    }
    all
}
