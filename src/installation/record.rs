//! What a resource remembers of its installation, in private state. The form is a stored format: add to it only
//! fields that have a default.
//!
//! Format 1 is JSON. Format 2 is the same JSON in gzip, which leaves room in state for each object's fields. In format 3
//! those fields hold no free text from the configuration.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufReader, Write},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};

use super::{
    fields::{self, Fields},
    prerequisite,
    progress::DrainProgress,
};
use crate::{
    cluster::FIELD_MANAGER,
    flux,
    manifest::{Document, Id, Object, Reference, Role, Vocabulary, digest, kinds, owned},
};

const FORMAT: u32 = 3;
/// This is the provider's version, with a digest of its source.
pub(super) const THIS_BUILD: &str = env!("FLUX_PROVIDER_BUILD");
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    format: u32,
    /// This is the identity of the installation's cluster. It is empty until the installation is made or found.
    pub cluster: String,
    pub namespace: String,
    /// This is the value of our mark on the objects.
    pub owner: String,
    /// This is the mark that an import found, or that a destroy found of a takeover which stopped early. It counts as ours
    /// until an apply has replaced it everywhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) former_owner: Option<String>,
    #[serde(rename = "standing")]
    pub(super) phase: Phase,
    /// This build of the provider rendered the objects that the digests are of.
    pub(super) rendered_by: String,
    /// This version of Flux was last asked for.
    pub version: Option<String>,
    /// State had lost its private part, and the installation was known again by our mark. An apply clears this.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) was_recognised: bool,
    /// An update has begun to move the installation here from another cluster. Until one finishes, state has the old
    /// arguments, and so names files in Git that the Flux on that cluster may still sync.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_moving: bool,
    /// These are the keys that the Git host is held to, for when the cluster's Secret no longer says.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub known_hosts: String,
    #[serde(flatten)]
    pub foresight: Foresight,
    /// Flux applies these same objects from Git.
    pub(super) is_in_git: bool,
    /// A field that was added by hand is drift.
    pub(super) is_strict: bool,
    pub(super) guard: Guard,
    pub(super) objects: Vec<Entry>,
    #[serde(flatten)]
    pub(super) drain: DrainProgress,
}

/// What keeps Flux from deleting its own Namespace.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Guard {
    /// No apply has seen to that yet.
    #[default]
    None,
    Policy,
    /// The cluster has no admission policies, or we may not make one, so the Namespace itself is annotated.
    Annotation,
}

/// What a plan has seen of its run, for the delete of that same run. It is cleared wherever a record is stored.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Foresight {
    /// Another resource installs Flux in the same namespace.
    pub has_successor: bool,
    /// The delete is the first half of a replacement in the same namespace.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_replaced: bool,
    /// The replacement no longer has these keys of `objects`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub dropped: BTreeSet<String>,
    /// The CLI has planned a delete, which it does not do for the first half of a replacement in the same namespace.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_final: bool,
    /// These arguments decide what a destroy does, and the configuration has other values for them than state.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unapplied: Vec<String>,
    /// These are the digests of the warnings that the plan has given.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub told: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    /// The installation was found on the cluster, and has not been applied since. Its objects may lack our mark.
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
    /// This is a digest of the object as we last sent it. It is empty until we have.
    pub digest: String,
    /// This is a digest of our fields as the server then stored them.
    pub fingerprint: String,
    /// For a CRD, this is a digest of its metadata when it last had that fingerprint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
    pub seen: Seen,
    /// An apply has recorded the object ahead of writing it. So what is in its place until then is not ours.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_pending: bool,
    /// Flux has taken the object over, and the user has been told so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_handed_over: bool,
    /// Something else has made this object of a prerequisite.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_others: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// These are the fields as we last sent them, so that drift can be named with no release at hand.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Fields,
    /// An update has changed these fields, or reverted their drift. Each has the value that it had before that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former: Fields,
    /// The last refresh found these fields changed. Each says what it is now, and who has set it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drift: Fields,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Seen {
    Applied,
    Drifted,
    Missing,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "Its private state is damaged, or is from a newer provider. Upgrade the provider, or remove the resource from \
     state and import it."
)]
pub struct Unreadable;

impl Record {
    pub fn new(namespace: &str) -> Self {
        let owner = format!("{namespace}/{:016x}", fastrand::u64(..));
        Self { format: FORMAT, namespace: namespace.to_owned(), owner, ..Self::default() }
    }

    /// Gives a blank record where the private state is missing, or is another provider's.
    pub fn from_bytes(bytes: &[u8], namespace: &str) -> Result<Self, Unreadable> {
        if bytes.is_empty() || bytes == b"null" {
            return Ok(Self::new(namespace));
        }
        let record: Result<Self, _> = if bytes.starts_with(&GZIP_MAGIC) {
            serde_json::from_reader(BufReader::new(GzDecoder::new(bytes)))
        } else {
            serde_json::from_slice(bytes)
        };
        match record {
            Ok(record) if record.format == FORMAT => Ok(record),
            Ok(record) if (1..FORMAT).contains(&record.format) => Ok(record.migrated()),
            Ok(record) if record.format == 0 => Ok(Self::new(namespace)),
            _ => Err(Unreadable),
        }
    }

    /// The next refresh names the drift again.
    fn migrated(mut self) -> Self {
        let vocabulary = self.vocabulary();
        for entry in &mut self.objects {
            entry.fields = fields::migrated(entry.role, std::mem::take(&mut entry.fields), &vocabulary);
            entry.former = fields::migrated(entry.role, std::mem::take(&mut entry.former), &vocabulary);
            entry.drift.clear();
        }
        Self { format: FORMAT, ..self }
    }

    /// Gives what may be shown where no release is at hand.
    pub(super) fn vocabulary(&self) -> Vocabulary {
        let mut vocabulary = flux::vocabulary();
        vocabulary.allow(&self.namespace);
        self.objects.iter().for_each(|entry| vocabulary.allow(&entry.id().name));
        vocabulary
    }

    /// Gives the record with which the same resource starts on another cluster.
    pub(super) fn emptied(&self) -> Self {
        Self { owner: self.owner.clone(), known_hosts: self.known_hosts.clone(), ..Self::new(&self.namespace) }
    }

    pub fn is_blank(&self) -> bool {
        self.cluster.is_empty()
    }

    /// Another build may render other objects from the same arguments and the same release.
    pub fn is_of_this_build(&self) -> bool {
        self.rendered_by == THIS_BUILD
    }

    /// Whether any object has been found on the cluster, and not been applied since.
    pub fn has_imported_objects(&self) -> bool {
        self.objects.iter().any(Entry::is_imported)
    }

    /// Whether the last apply has finished.
    pub fn is_complete(&self) -> bool {
        self.phase == Phase::Complete
    }

    pub(super) fn has_mark(&self, mark: &str) -> bool {
        mark == self.owner || Some(mark) == self.former_owner.as_deref()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
        let written = gzip.write_all(serde_json::json!(self).to_string().as_bytes());
        written.and_then(|()| gzip.finish()).expect("a write to memory cannot fail")
    }

    /// Records a Secret that another provider's resource made, whose state this one has taken over.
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

    /// Such objects may be thousands, and nothing but their own deletion depends on them.
    pub(super) fn is_users_built_in(&self, id: &Id) -> bool {
        kinds::is_built_in(id) && !id.is(kinds::CRD) && self.entry(id).is_some_and(|entry| entry.role == Role::Extra)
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

    /// Only a cluster knows the scope of a custom kind, so an entry may lack the namespace that its object is in, or
    /// have one that its object lacks.
    pub(super) fn entry_of(&self, live: &Object) -> Option<&Entry> {
        let id = live.id();
        if let Some(entry) = self.entry(&id) {
            return Some(entry);
        }
        if kinds::is_built_in(&id) {
            return None;
        }
        if !id.namespace.is_empty() {
            let is_in_default = id.namespace == self.namespace;
            return if is_in_default { self.entry(&Id { namespace: String::new(), ..id }) } else { None };
        }
        let first_of_kind = self.position(&Id { name: String::new(), ..id.clone() }).unwrap_or_else(|index| index);
        let mut of_kind = self.objects[first_of_kind..].iter().take_while(|it| it.id().is((&id.group, &id.kind)));
        of_kind.find(|entry| entry.id().name == id.name)
    }

    /// Gives the document's entry, if the document is as it was last applied.
    pub(super) fn unchanged_entry(&self, document: &Document) -> Option<&Entry> {
        self.entry(&document.object.id()).filter(|entry| entry.digest == digest_of(document))
    }

    /// Records a document that the cluster now holds as `live`.
    pub(super) fn put_applied(&mut self, document: &Document, live: &Object) {
        let mut entry = Entry::declared(document, self.entry(&document.object.id()));
        entry.fingerprint = match document.role {
            Role::Credential => String::new(),
            Role::Prerequisite => prerequisite::fingerprint(live),
            Role::Flux | Role::Sync | Role::Extra => owned::fingerprint(live, FIELD_MANAGER),
        };
        // The name of a user's CRD may yet be refused, so that one gets its stamp from a refresh that finds it healthy.
        entry.stamp = stamp_of(live).filter(|_| document.role == Role::Flux);
        self.put(entry);
    }

    /// Records a document that is not written, since Flux has its object. With no fingerprint, the object has drifted
    /// as soon as it is ours again.
    pub(super) fn put_handed_over(&mut self, document: &Document) {
        self.put(Entry { is_handed_over: true, ..Entry::declared(document, None) });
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
    /// Makes the entry of an object that we have not written yet.
    pub(super) fn unapplied(reference: Reference, role: Role, seen: Seen) -> Self {
        Self {
            reference,
            role,
            digest: String::new(),
            fingerprint: String::new(),
            stamp: None,
            seen,
            is_pending: false,
            is_handed_over: false,
            is_others: false,
            image: None,
            fields: Fields::new(),
            former: Fields::new(),
            drift: Fields::new(),
        }
    }

    /// Makes the entry that a document will have, but for the fingerprint. `last` is the entry that it has now.
    pub(super) fn declared(document: &Document, last: Option<&Self>) -> Self {
        let mut entry = Self::unapplied(document.object.reference(), document.role, Seen::Applied);
        entry.digest = digest_of(document);
        entry.image = entry.is_controller().then(|| flux::image(&document.object).to_owned());
        entry.fields = fields::declared(document);
        let last = last.filter(|last| !last.is_imported());
        if let Some(last) = last.filter(|last| entry.shows_values() && last.shows_values() && !last.fields.is_empty()) {
            entry.former = fields::note_changes(&last.fields, &mut entry.fields, &last.former, &last.drift);
        }
        entry
    }

    /// Gives the name of a live object's field, less what it shares with the withheld names of ours.
    pub(super) fn live_name(&self, name: &[String]) -> Vec<String> {
        fields::live_name(name, self.fields.iter().chain(&self.former))
    }

    /// Whether its metadata alone shows that a CRD is as it was applied. The rest of it is too large to fetch for nothing.
    pub(super) fn has_stamp_of(&self, live: &Object) -> bool {
        self.stamp.is_some() && self.stamp == stamp_of(live)
    }

    /// Whether an import has recorded the object, and no apply has written it since.
    pub(super) fn is_imported(&self) -> bool {
        self.digest.is_empty() && !self.is_pending
    }

    pub(super) fn shows_values(&self) -> bool {
        self.role.is_fluxs()
    }

    pub(super) fn is_controller(&self) -> bool {
        self.role == Role::Flux && self.id().is(kinds::DEPLOYMENT)
    }

    pub(super) fn id(&self) -> &Id {
        &self.reference.id
    }
}

/// Any change to a CRD's spec moves its generation, so the metadata stands for all but its status.
pub(super) fn stamp_of(live: &Object) -> Option<String> {
    let mut metadata = Object(live.is(kinds::CRD).then(|| live["metadata"].clone())?);
    // The API server moves these two when it establishes the CRD, which is after our apply has been answered.
    metadata.remove(&[], "resourceVersion");
    if let Some(managers) = metadata.get_mut("managedFields").and_then(|it| it.as_array_mut()) {
        managers.retain(|entry| entry["subresource"].is_null());
    }
    Some(digest(&metadata))
}

/// Even a hash would let a weak password be guessed from state.
pub(super) fn digest_of(document: &Document) -> String {
    if document.role == Role::Credential { "write-only".to_owned() } else { digest(&document.object) }
}
