//! The messages of Git's smart protocol, version 0, for a fetch of depth one and a push of one commit.

use super::Error;

const FLUSH: &[u8] = b"0000";
const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

pub(super) struct Refs {
    all: Vec<(String, String)>,
    capabilities: Vec<String>,
}

impl Refs {
    pub(super) fn parse(advertisement: &[u8]) -> Result<Self, Error> {
        let mut refs = Self { all: Vec::new(), capabilities: Vec::new() };
        for line in packets(advertisement)?.into_iter().map(String::from_utf8_lossy) {
            let (line, capabilities) = line.trim_end().split_once('\0').unwrap_or((line.trim_end(), ""));
            refs.capabilities.extend(capabilities.split_whitespace().map(String::from));
            match line.split_once(' ') {
                Some(("ERR", said)) => return Err(Error::Transport(format!("The Git server says: {said}"))),
                Some((commit, name)) if commit.len() == NO_COMMIT.len() => {
                    refs.all.push((name.to_owned(), commit.to_owned()))
                }
                _ => {}
            }
        }
        if refs.capabilities.iter().any(|it| it == "object-format=sha256") {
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
        wanted
            .iter()
            .filter(|it| self.capabilities.iter().any(|offered| offered == *it))
            .map(|it| format!(" {it}"))
            .collect()
    }
}

/// Whether the bytes end where a list of refs does.
pub(super) fn is_complete(advertisement: &[u8]) -> bool {
    advertisement.ends_with(FLUSH) && packets(advertisement).is_ok()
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
    let report = packets(if banded.is_empty() { reply } else { &banded })?;
    let lines: Vec<_> = report.into_iter().map(|line| String::from_utf8_lossy(line).trim().to_owned()).collect();
    if lines.iter().any(|line| line.starts_with("ok ")) {
        return Ok(None);
    }
    let verdicts =
        lines.iter().filter(|line| line.starts_with("ng ") || (line.starts_with("unpack ") && *line != "unpack ok"));
    Ok(Some(
        said.lines()
            .chain(verdicts.map(String::as_str))
            .map(|line| format!("  {}", line.trim()))
            .collect::<Vec<_>>()
            .join("\n"),
    ))
}

/// The data of a multiplexed reply, and its messages.
fn bands(reply: &[u8]) -> Result<(Vec<u8>, String), Error> {
    let (mut data, mut said) = (Vec::new(), Vec::new());
    for packet in packets(reply)? {
        match packet {
            [1, rest @ ..] => data.extend_from_slice(rest),
            [2 | 3, rest @ ..] | [b'E', b'R', b'R', rest @ ..] => said.extend_from_slice(rest),
            _ => {}
        }
    }
    Ok((data, String::from_utf8_lossy(&said).trim().to_owned()))
}

fn packet(line: &str) -> Vec<u8> {
    format!("{:04x}{line}", line.len() + 4).into_bytes()
}

/// Less the flushes.
fn packets(mut bytes: &[u8]) -> Result<Vec<&[u8]>, Error> {
    let mut all = Vec::new();
    while !bytes.is_empty() {
        let length = bytes
            .get(..4)
            .and_then(|head| usize::from_str_radix(str::from_utf8(head).ok()?, 16).ok())
            .ok_or(Error::Garbled)?;
        let (packet, rest) = bytes.split_at_checked(length.max(4)).ok_or(Error::Garbled)?;
        all.extend(Some(&packet[4..]).filter(|content| !content.is_empty()));
        bytes = rest;
    }
    Ok(all)
}
