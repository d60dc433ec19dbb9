//! The words of every configuration that this process has been given, be it the present one or that of state.
//!
//! What we compose ourselves is shown only if it is known to be harmless, which `manifest::Vocabulary` decides. Text that
//! others have composed, such as a webhook's warning or an error that a warning passes on, cannot be judged so. It
//! loses these words instead.

use std::{
    collections::BTreeSet,
    sync::{LazyLock, PoisonError, RwLock},
};

use regex::{Captures, Regex};

use crate::{manifest::Vocabulary, mask::HIDDEN};

/// A word of this length is also found as the start of a longer one. A shorter one would be found by chance.
const SHORTEST_START: usize = 6;

static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\p{Alphabetic}\p{N}]+").expect("it is valid"));
static WORDS: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

pub fn remember(text: &str) {
    WORDS.write().unwrap_or_else(PoisonError::into_inner).extend(Vocabulary::default().own_words(text));
}

pub fn is_in(text: &str) -> bool {
    WORD.find_iter(text).any(|word| is_free(word.as_str()))
}

/// A word right after `spec.` is a field's name, without which Kubernetes' own warnings would say nothing.
pub fn hidden_in(text: &str) -> String {
    hide(text, is_free)
}

/// Hides the words of a text that is not the configuration's, as if it were, and its longer numbers too.
pub fn without_words_of(source: &str, text: &str) -> String {
    let numbers = source.split(|it: char| !it.is_ascii_digit()).filter(|digits| digits.len() > 3).map(String::from);
    let words = Vocabulary::default().own_words(source).chain(numbers).collect();
    hide(text, |word| is_among(&words, word))
}

fn hide(text: &str, is_free: impl Fn(&str) -> bool) -> String {
    let shown = |found: &Captures| {
        let (word, before) = (&found[0], &text[..found.get_match().start()]);
        // In a URL, a word may begin with the code of the character before it.
        let follows_escape = before.ends_with('%') && word.get(2..).is_some_and(&is_free);
        if (is_free(word) || follows_escape) && !before.ends_with("spec.") { HIDDEN } else { word }.to_owned()
    };
    WORD.replace_all(text, shown).into_owned()
}

fn is_free(word: &str) -> bool {
    is_among(&WORDS.read().unwrap_or_else(PoisonError::into_inner), word)
}

fn is_among(known: &BTreeSet<String>, word: &str) -> bool {
    let word = word.to_lowercase();
    let mut starts = word.char_indices().skip(SHORTEST_START).map(|(end, _)| &word[..end]);
    known.contains(&word) || starts.any(|start| known.contains(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_configurations_own_words_leave_a_message() {
        remember("{containers: [{name: manager, args: [--events-addr=https://Quixotry.zed]}]}");
        assert_eq!(hidden_in("manager: quixotry2.zed, zeds"), "manager: (hidden).(hidden), zeds");
        assert_eq!(hidden_in("/a%20quixotry"), "/a%(hidden)");
    }
}
