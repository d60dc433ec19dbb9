//! Wording that messages share.

use std::{error::Error, fmt::Display};

pub const LONGEST_LIST: usize = 10;
const LONGEST_LINE: usize = 3;

/// What a reader must approve is cut only where a terminal would be no place to read it.
const LONGEST_LIST_OF_LOSSES: usize = 200;

/// Gives one item a line. A long list is cut, with a count.
pub fn bullets<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    list(items, LONGEST_LIST)
}

/// This is for a list of what would be lost, in which each item matters.
pub fn all_bullets<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    list(items, LONGEST_LIST_OF_LOSSES)
}

/// Gives the first few items on one line, with a count of the others.
pub fn some_of<T: Display>(items: &[T]) -> String {
    let named: Vec<_> = items.iter().take(LONGEST_LINE).map(T::to_string).collect();
    match items.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

fn list<T: Display>(items: impl IntoIterator<Item = T>, longest: usize) -> String {
    let mut items = items.into_iter();
    let mut lines: Vec<_> = items.by_ref().take(longest).map(|item| format!("  - {item}")).collect();
    match items.inspect(|item| log::info!("left out of a list: {item}")).count() {
        0 => {}
        more => lines.push(format!("  … and {more} more, which TF_LOG=info shows")),
    }
    lines.join("\n")
}

/// An error with all its causes, which libraries leave out of their own message.
pub fn causes(error: &dyn Error) -> String {
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string) {
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    message
}
