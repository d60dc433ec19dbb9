//! Bad input for a parser: noise, a format's own tokens in any order, and valid samples that have been damaged.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};

/// One repetition or nesting adds no more than this, which is enough to overflow a stack and still quick to read.
const MOST_ADDED_BYTES: usize = 16 << 10;

/// What the mutations need to know of a format.
pub struct Syntax {
    /// Its keywords and punctuation, and lengths and numbers at their extremes.
    pub tokens: &'static [&'static [u8]],
    /// What opens and closes each kind of nesting.
    pub brackets: &'static [(&'static [u8], &'static [u8])],
}

#[derive(Clone, Debug)]
enum Mutation {
    Truncate,
    Delete,
    Insert(Vec<u8>),
    Overwrite(Vec<u8>),
    /// The rest is replaced with the end of another sample.
    Splice(Vec<u8>, Index),
    Repeat(usize),
    Nest((&'static [u8], &'static [u8]), usize),
}

/// Any bytes, or any text.
pub fn noise() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![vec(any::<u8>(), 0..64), vec(any::<char>(), 0..32).prop_map(|text| String::from_iter(text).into())]
}

/// Sizes up to two to the given power. Each order of magnitude is as likely as another.
pub fn sizes(largest_power: u32) -> impl Strategy<Value = usize> {
    (0..=largest_power, any::<Index>()).prop_map(|(power, less)| (1 << power) - less.index((1 << power) / 2 + 1))
}

impl Syntax {
    /// Tokens in any order, which get further into a parser than noise does.
    pub fn jumbled(&self) -> impl Strategy<Value = Vec<u8>> + use<> {
        vec(select(self.tokens), 0..16).prop_map(|tokens| tokens.concat())
    }

    /// Samples with one to three mutations each.
    pub fn mutated(&self, samples: impl Strategy<Value: Into<Vec<u8>>> + 'static) -> BoxedStrategy<Vec<u8>> {
        let samples = samples.prop_map(Into::into).boxed();
        let piece = prop_oneof![3 => select(self.tokens).prop_map(Vec::from), 1 => vec(any::<u8>(), 1)].boxed();
        let mutation = prop_oneof![
            Just(Mutation::Truncate),
            Just(Mutation::Delete),
            piece.clone().prop_map(Mutation::Insert),
            piece.prop_map(Mutation::Overwrite),
            (samples.clone(), any::<Index>()).prop_map(|(other, from)| Mutation::Splice(other, from)),
            sizes(12).prop_map(Mutation::Repeat),
            (select(self.brackets), sizes(14)).prop_map(|(brackets, depth)| Mutation::Nest(brackets, depth)),
        ];
        (samples, vec((mutation, any::<[Index; 2]>()), 1..=3))
            .prop_map(|(sample, mutations)| {
                mutations.into_iter().fold(sample, |bytes, (mutation, places)| mutation.apply(&bytes, places))
            })
            .boxed()
    }
}

impl Mutation {
    fn apply(self, bytes: &[u8], [start, length]: [Index; 2]) -> Vec<u8> {
        let (before, rest) = bytes.split_at(start.index(bytes.len() + 1));
        let (chosen, after) = rest.split_at(length.index(rest.len() + 1));
        match self {
            Self::Truncate => before.to_vec(),
            Self::Delete => [before, after].concat(),
            Self::Insert(piece) => [before, &piece, rest].concat(),
            Self::Overwrite(piece) => [before, &piece, rest.get(piece.len()..).unwrap_or_default()].concat(),
            Self::Splice(other, from) => [before, &other[from.index(other.len() + 1)..]].concat(),
            Self::Repeat(times) => {
                [before, &chosen.repeat(times.min(MOST_ADDED_BYTES / chosen.len().max(1))), rest].concat()
            }
            Self::Nest((open, close), depth) => {
                let depth = depth.min(MOST_ADDED_BYTES / (open.len() + close.len()));
                [before, &open.repeat(depth), chosen, &close.repeat(depth), after].concat()
            }
        }
    }
}
