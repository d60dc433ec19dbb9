//! The messages of Git's smart protocol, version 0, for a fetch of depth one and a push of one commit.

use std::iter;

use super::Error;

const FLUSH: &[u8] = b"0000";
const NO_COMMIT: &str = "0000000000000000000000000000000000000000";
/// Only this much of what a server says is shown. The end is kept, since the verdict comes last.
const LONGEST_MESSAGE: usize = 8 << 10;

pub(super) struct Refs {
    all: Vec<(String, String)>,
    /// Spaces separate them. A server sends them once, with its first ref.
    capabilities: String,
}

impl Refs {
    pub(super) fn parse(advertisement: &[u8]) -> Result<Self, Error> {
        let mut refs = Self { all: Vec::new(), capabilities: String::new() };
        for packet in packets(advertisement) {
            let packet = packet?.trim_ascii_end();
            if let Some(said) = packet.strip_prefix(b"ERR ") {
                return Err(Error::Transport(format!("The Git server says: {}", message(said))));
            }
            let line = String::from_utf8_lossy(packet);
            let (line, capabilities) = line.split_once('\0').unwrap_or((&line, ""));
            if refs.capabilities.is_empty() {
                refs.capabilities.push_str(capabilities);
            }
            if let Some((commit, name)) = line.split_once(' ').filter(|(commit, _)| is_commit(commit)) {
                refs.all.push((name.to_owned(), commit.to_owned()));
            }
        }
        if refs.offers("object-format=sha256") {
            return Err(Error::Transport(
                "The repository uses SHA-256, which Flux cannot sync. Use one with SHA-1.".into(),
            ));
        }
        Ok(refs)
    }

    pub(super) fn get(&self, name: &str) -> Option<String> {
        self.all.iter().find(|(known, _)| known == name).map(|(_, commit)| commit.clone())
    }

    fn offered(&self, wanted: &[&str]) -> String {
        wanted.iter().filter(|it| self.offers(it)).map(|it| format!(" {it}")).collect()
    }

    fn offers(&self, capability: &str) -> bool {
        self.capabilities.split_whitespace().any(|offered| offered == capability)
    }
}

fn is_commit(text: &str) -> bool {
    text.len() == NO_COMMIT.len() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Finds the end of a list of refs while it arrives, and reads each packet only once.
#[derive(Default)]
pub(super) struct Progress {
    read: usize,
}

impl Progress {
    /// Each call must be given the bytes of the last one, and any that have come since.
    pub(super) fn is_complete(&mut self, advertisement: &[u8]) -> bool {
        while !advertisement[self.read..].starts_with(FLUSH) {
            let Ok((_, rest)) = split_packet(&advertisement[self.read..]) else { return false };
            self.read = advertisement.len() - rest.len();
        }
        true
    }
}

pub(super) fn fetch_request(refs: &Refs, commit: &str) -> Vec<u8> {
    // Azure DevOps refuses a client without multi_ack.
    let capabilities = refs.offered(&["multi_ack_detailed", "side-band-64k", "ofs-delta", "shallow", "no-progress"]);
    let depth = if capabilities.contains("shallow") { packet("deepen 1\n") } else { Vec::new() };
    [&packet(&format!("want {commit}{capabilities}\n")), &depth, FLUSH, &packet("done\n")].concat()
}

pub(super) fn pack_in(reply: &[u8]) -> Result<Vec<u8>, Error> {
    match bands(reply)? {
        (pack, _) if pack.starts_with(b"PACK") => Ok(pack),
        (_, said) => Err(Error::Transport(format!("The Git server sent no commit: {said}"))),
    }
}

pub(super) fn push_request(refs: &Refs, name: &str, old: Option<&str>, new: &str, pack: &[u8]) -> Vec<u8> {
    let command =
        format!("{} {new} {name}\0{}", old.unwrap_or(NO_COMMIT), refs.offered(&["report-status", "side-band-64k"]));
    [&packet(&command), FLUSH, pack].concat()
}

/// What the server said, unless it says that it took the push.
pub(super) fn refusal_in(reply: &[u8]) -> Result<Option<String>, Error> {
    let (banded, said) = bands(reply)?;
    let (mut is_taken, mut verdicts) = (false, Vec::new());
    for packet in packets(if banded.is_empty() { reply } else { &banded }) {
        let line = packet?.trim_ascii();
        is_taken |= line.starts_with(b"ok ");
        if line.starts_with(b"ng ") || (line.starts_with(b"unpack ") && line != b"unpack ok") {
            verdicts.extend_from_slice(line);
            verdicts.push(b'\n');
        }
    }
    if is_taken {
        return Ok(None);
    }
    let verdicts = message(&verdicts);
    let indented: String = said.lines().chain(verdicts.lines()).flat_map(|line| ["  ", line.trim(), "\n"]).collect();
    Ok(Some(indented.trim_end().to_owned()))
}

/// The data of a multiplexed reply, and its messages.
fn bands(reply: &[u8]) -> Result<(Vec<u8>, String), Error> {
    let (mut data, mut said) = (Vec::new(), Vec::new());
    for packet in packets(reply) {
        match packet? {
            [1, rest @ ..] => data.extend_from_slice(rest),
            [2 | 3, rest @ ..] | [b'E', b'R', b'R', rest @ ..] => said.extend_from_slice(rest),
            _ => {}
        }
    }
    Ok((data, message(&said)))
}

/// Only whole lines are kept, since a secret that is cut in two can no longer be masked.
fn message(said: &[u8]) -> String {
    if said.len() <= LONGEST_MESSAGE {
        return String::from_utf8_lossy(said).trim().to_owned();
    }
    let end = String::from_utf8_lossy(&said[said.len() - LONGEST_MESSAGE..]);
    let (_, whole_lines) = end.split_once('\n').unwrap_or_default();
    format!("(The start is too long to show.)\n{whole_lines}").trim().to_owned()
}

fn packet(line: &str) -> Vec<u8> {
    format!("{:04x}{line}", line.len() + 4).into_bytes()
}

/// The content of each packet, up to the first that is garbled. That of a flush is empty.
fn packets(mut bytes: &[u8]) -> impl Iterator<Item = Result<&[u8], Error>> {
    iter::from_fn(move || {
        if bytes.is_empty() {
            return None;
        }
        let split = split_packet(bytes);
        bytes = split.as_ref().map_or(&[], |(_, rest)| rest);
        Some(split.map(|(content, _)| content))
    })
}

/// The content of the first packet, and the bytes that follow it.
fn split_packet(bytes: &[u8]) -> Result<(&[u8], &[u8]), Error> {
    let (head, rest) = bytes.split_at_checked(4).ok_or(Error::Garbled)?;
    if head == FLUSH {
        return Ok((&[], rest));
    }
    let mut length = [0; 2];
    hex::decode_to_slice(head, &mut length).map_err(|_| Error::Garbled)?;
    // The length counts its own four digits.
    let length = usize::from(u16::from_be_bytes(length)).checked_sub(head.len()).ok_or(Error::Garbled)?;
    rest.split_at_checked(length).ok_or(Error::Garbled)
}

#[cfg(test)]
mod properties;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_that_git_would_not_write_is_garbled() {
        for reply in ["+004", "0001", "0003", "0005"] {
            assert!(matches!(Refs::parse(reply.as_bytes()), Err(Error::Garbled)), "{reply}");
        }
    }

    #[test]
    fn a_name_that_ends_in_zeros_is_no_flush() {
        let (line, mut progress) = (packet(&format!("{NO_COMMIT} refs/tags/v10000")), Progress::default());
        assert!(!progress.is_complete(&line));
        assert!(progress.is_complete(&[&line, FLUSH].concat()));
    }

    #[test]
    fn a_commit_is_forty_hex_digits() {
        let head = |digit: &str| Refs::parse(&packet(&format!("{} HEAD", digit.repeat(40)))).unwrap().get("HEAD");
        assert_eq!((head("a"), head("\n")), (Some("a".repeat(40)), None));
    }

    #[test]
    fn only_the_last_whole_lines_of_a_long_message_are_shown() {
        let reply = [packet(&format!("\x02{}", "a".repeat(60_000))), packet("\x02a\nz")].concat();
        assert_eq!(refusal_in(&reply).unwrap().unwrap(), "  (The start is too long to show.)\n  z");
    }
}
