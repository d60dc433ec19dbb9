//! Which text of an object a plan may repeat.
//!
//! The CLI does not tell a provider which arguments are sensitive, and no guess at what looks secret can stand in for
//! that. So text is shown only if each of its tokens is known to come from somewhere else than the configuration.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::LazyLock,
};

use regex::Regex;

use super::{Object, leaves::leaves};

static COMMON: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    let lines = include_str!("vocabulary.txt").lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace).collect()
});

static COMMON_WORDS: LazyLock<HashSet<String>> = LazyLock::new(|| COMMON.iter().copied().flat_map(words).collect());

/// This matches a number, a quantity or a duration. A longer row of digits is more likely a key than a number.
static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"[0-9]{1,10}(\.[0-9]{1,3})?";
    Regex::new(&format!(r"^-?({number}([kMGT%]|[KMGT]i)?|({number}(h|m|s|ms)){{1,3}})$")).expect("it is valid")
});

/// The default knows only what Kubernetes and Flux define.
#[derive(Clone, Default)]
pub struct Vocabulary {
    tokens: HashSet<String>,
    /// These are the paths of the configuration's arguments.
    arguments: Vec<String>,
    /// This gives each word of the configuration, with the indexes of the arguments that have it.
    occurrences: HashMap<String, Vec<usize>>,
}

impl Vocabulary {
    pub fn allow(&mut self, text: &str) {
        self.tokens.extend(tokens(text).map(String::from));
    }

    /// Allows all that an object says, as for one of the release.
    pub fn allow_contents(&mut self, object: &Object) {
        for leaf in leaves(object) {
            leaf.name.iter().chain([&leaf.value]).for_each(|text| self.allow(text));
        }
    }

    pub fn allow_name(&mut self, object: &Object) {
        self.allow(object.name());
        self.allow(object.namespace());
    }

    pub fn take_back(&mut self, is_free_text: impl Fn(&str) -> bool) {
        self.tokens.retain(|token| !is_free_text(token));
    }

    /// Notes an argument's text, so that it can be pointed to.
    pub fn note_argument(&mut self, path: String, text: &str) {
        for word in words(text).collect::<HashSet<_>>() {
            self.occurrences.entry(word).or_default().push(self.arguments.len());
        }
        self.arguments.push(path);
    }

    pub fn may_show(&self, text: &str) -> bool {
        tokens(text).all(|token| self.has(token))
    }

    /// Gives the argument that has the most of a text's own words. Its other words break a tie, and then the last wins.
    pub fn argument_with(&self, text: &str) -> Option<&str> {
        let mut counts: BTreeMap<usize, (usize, usize)> = BTreeMap::new();
        for word in self.words_of_unknown_tokens(text) {
            for index in self.occurrences.get(&word).into_iter().flatten() {
                let (own, common) = counts.entry(*index).or_default();
                if COMMON_WORDS.contains(&word) {
                    *common += 1;
                } else {
                    *own += 1;
                }
            }
        }
        counts.into_iter().max_by_key(|(_, count)| *count).map(|(index, _)| self.arguments[index].as_str())
    }

    /// Gives the words, in lower case, that keep a text from being shown.
    pub fn own_words(&self, text: &str) -> impl Iterator<Item = String> {
        self.words_of_unknown_tokens(text).filter(|word| !COMMON_WORDS.contains(word))
    }

    fn words_of_unknown_tokens(&self, text: &str) -> impl Iterator<Item = String> {
        tokens(text).filter(|token| !self.has(token)).flat_map(words)
    }

    fn has(&self, token: &str) -> bool {
        let is_known = |part: &str| COMMON.contains(part) || self.tokens.contains(part);
        is_known(token) || AMOUNT.is_match(token) || token.split('/').all(|part| part.is_empty() || is_known(part))
    }
}

/// A token is a whole value, flag or URL, and so may have several words.
fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', ',', '=']).filter(|token| !token.is_empty())
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_words_and_amounts_may_be_shown() {
        let mut vocabulary = Vocabulary::default();
        vocabulary.allow("--new-flag=of-release");
        for text in ["10", "1.5", "512Mi", "100m", "1h0m30s", "25%", "true", "get, list", "--new-flag", "of-release"] {
            assert!(vocabulary.may_show(text), "{text}");
        }
        for text in ["hunter", "get, hunter", "12345678901", "10.0.0.1", "of-release.key", "1e5", "/data/x", "a\nb"] {
            assert!(!vocabulary.may_show(text), "{text}");
        }
    }

    #[test]
    fn text_is_traced_to_the_argument_that_has_most_of_it() {
        let mut vocabulary = Vocabulary::default();
        vocabulary.note_argument("patches[0]".into(), "value: --events-addr=https://key.events.example");
        vocabulary.note_argument("sync.url".into(), "git@Git.example:team/fleet");
        assert_eq!(vocabulary.argument_with("https://key.events.example"), Some("patches[0]"));
        assert_eq!(vocabulary.argument_with("ssh://git@git.example/team/fleet"), Some("sync.url"));
        assert_eq!(vocabulary.argument_with("elsewhere"), None);
    }
}
