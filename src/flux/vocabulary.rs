//! The words of a Flux that a plan may repeat.

use super::{Gate, Options};
use crate::manifest::{Document, Vocabulary};

/// Gives the words that need no release.
pub fn vocabulary() -> Vocabulary {
    let mut vocabulary = Vocabulary::default();
    Gate::ALL.iter().for_each(|gate| vocabulary.allow(gate.name));
    vocabulary
}

/// `documents` are as rendered, before any setting or patch. Three of the options put free text in them even so.
pub fn vocabulary_of_release(documents: &[Document], options: &Options) -> Vocabulary {
    let mut vocabulary = vocabulary();
    documents.iter().for_each(|document| vocabulary.allow_contents(&document.object));
    let (domain, version) = (format!(".svc.{}", options.cluster_domain), options.version.to_string());
    let has_own_domain = options.cluster_domain != Options::default().cluster_domain;
    vocabulary.take_back(|token| {
        (has_own_domain && token.contains(&domain))
            || options.toleration_keys.iter().any(|key| key == token)
            || token == version
    });
    vocabulary
}
