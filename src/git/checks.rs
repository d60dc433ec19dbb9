//! Names and texts that Git would refuse, or that would make a commit which `git fsck` rejects.

/// A reference and a checked-out file are both files, and no usual file system takes a longer name.
const LONGEST_FILE_NAME: usize = 255;
/// Git writes a reference through a file with this after its name.
const LOCK: &str = ".lock";

pub fn check_branch(name: &str) -> Result<(), String> {
    (is_short_name(name) && name != "HEAD")
        .then_some(())
        .ok_or_else(|| format!("{name:?} is not a branch's name. Give one such as main."))
}

/// An OCI tag fits too, since it has fewer characters to choose from.
pub fn check_tag(name: &str) -> Result<(), String> {
    is_short_name(name).then_some(()).ok_or_else(|| format!("{name:?} is not a tag's name. Give one such as v1.2.0."))
}

/// A path must stay inside the repository's files.
pub fn check_path(path: &str) -> Result<(), String> {
    for part in path.split(['/', '\\']) {
        if part == ".." || is_gits_own(part) || part.contains(char::is_control) {
            return Err(format!("{path:?} leads out of the repository's files. Give a path with no `..` or `.git`."));
        }
        if part.len() > LONGEST_FILE_NAME {
            return Err(format!("one of its names is longer than {LONGEST_FILE_NAME} bytes. Shorten that."));
        }
    }
    Ok(())
}

/// This is for an author's name or address.
pub fn check_author(text: &str) -> Result<(), String> {
    // Git trims these from both ends, and refuses what is then empty.
    let is_trimmed = |it: char| it.is_whitespace() || ".,:;\"'\\".contains(it);
    if text.chars().all(is_trimmed) || text.trim().contains(|it: char| it.is_control() || it == '<' || it == '>') {
        return Err(format!("Git cannot record {text:?}. Give one line of words, with no < or >."));
    }
    Ok(())
}

pub fn check_message(text: &str) -> Result<(), String> {
    (!text.contains('\0')).then_some(()).ok_or_else(|| "Git cannot record a NUL character. Remove it.".into())
}

fn is_short_name(name: &str) -> bool {
    let fits = name.split('/').all(|part| part.len() + LOCK.len() <= LONGEST_FILE_NAME);
    fits && !name.starts_with('-')
        && !name.contains('\0')
        && git2::Reference::is_valid_name(&format!("refs/heads/{name}"))
}

/// Git refuses a folder that Windows or macOS would take for one of its own files.
fn is_gits_own(part: &str) -> bool {
    let is_invisible = |it: char| matches!(it, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let plain = part.replace(is_invisible, "").to_lowercase();
    let name = plain.split(':').next().unwrap_or_default().trim_end_matches([' ', '.']);
    matches!(name, ".git" | "git~1" | ".gitmodules" | "gitmod~1" | ".gitattributes" | "gitatt~1")
}
