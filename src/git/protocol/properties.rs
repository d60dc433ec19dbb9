//! Properties of what reads a Git server's replies: pkt-lines, advertisements, side-band and reports.

use std::collections::BTreeMap;

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::{Index, select},
    string::string_regex,
};

use super::*;
use crate::testing::{Syntax, check, noise, sizes, within};

#[rustfmt::skip]
const GIT: Syntax = Syntax {
    tokens: &[
        b"0000", b"0001", b"0004", b"0005", b"0008", b"ffff", b"+004", b"\0", b"\x01", b"\x02", b"\x03", b"\n", b" ",
        b"\xff", b"PACK", b"ERR ", b"ok a", b"ng a", b"unpack ", b"object-format=sha256",
    ],
    brackets: &[(b"0005\x01", b""), (b"0006\x02\n", b"0000")],
};

/// A reply may be 512 MiB, so even a modest multiple of it is too much.
const BYTES_PER_BYTE: usize = 16;
const FIXED_BYTES: usize = 128 << 10;
const LONGEST_MESSAGE: usize = 64 << 10;

fn framed(content: &[u8]) -> Vec<u8> {
    [format!("{:04x}", content.len() + 4).as_bytes(), content].concat()
}

fn in_band(band: u8, content: &[u8], size: usize) -> Vec<u8> {
    content.chunks(size).flat_map(|chunk| framed(&[&[band], chunk].concat())).collect()
}

/// From the name of a ref to its commit. Some names end as a flush does.
fn refs() -> impl Strategy<Value = BTreeMap<String, String>> {
    let commit = any::<[u8; 20]>().prop_map(hex::encode);
    btree_map(string_regex("refs/heads/[a-c]{1,3}(0000)?").unwrap(), commit, 1..4)
}

fn advertisement(refs: &BTreeMap<String, String>, line_end: &str) -> Vec<u8> {
    let lines = refs.iter().enumerate().flat_map(|(index, (name, commit))| {
        let capabilities = if index == 0 { "\0shallow side-band-64k agent=git/2" } else { "" };
        framed(format!("{commit} {name}{capabilities}{line_end}").as_bytes())
    });
    lines.chain(*b"0000").collect()
}

fn report(verdict: &str) -> Vec<u8> {
    [framed(b"unpack ok\n"), framed(verdict.as_bytes()), FLUSH.to_vec()].concat()
}

fn replies() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        refs().prop_map(|refs| advertisement(&refs, "\n")),
        Just([framed(b"NAK\n"), in_band(2, b"Counting\n", 9), in_band(1, b"PACK and more", 5)].concat()),
        Just(report("ok refs/heads/a\n")),
        Just([in_band(2, b"Protected\n", 9), in_band(1, &report("ng refs/heads/a declined\n"), 9)].concat()),
    ]
}

/// Well-framed packets, each with a short piece many times over, and each sent many times.
fn floods() -> impl Strategy<Value = Vec<u8>> {
    let heads: &[&[u8]] = &[b"", b"\x01", b"\x02", b"ERR ", b"ng ", b"a\0"];
    let pieces: &[&[u8]] = &[b"a", b"a ", b"a\n", b"\xff", b"0005a"];
    (select(heads), select(pieces), sizes(13), sizes(14)).prop_map(|(head, piece, length, count)| {
        let packet = framed(&[head, &piece.repeat(length)].concat());
        packet.repeat(count.min((128 << 10) / packet.len()))
    })
}

fn assert_read_within_limits(bytes: &[u8]) {
    let budget = FIXED_BYTES + BYTES_PER_BYTE * bytes.len();
    let assert_is_short = |message: String| assert!(message.len() <= LONGEST_MESSAGE, "{} bytes", message.len());
    // This is asked again whenever more bytes arrive.
    assert!(!within(0, || Progress::default().is_complete(bytes)) || bytes.windows(4).any(|it| it == FLUSH));
    match within(budget, || Refs::parse(bytes)) {
        // A commit goes back to the server, in the request.
        Ok(refs) => assert!(refs.all.iter().all(|(_, commit)| hex::decode(commit).is_ok_and(|id| id.len() == 20))),
        Err(error) => assert_is_short(error.to_string()),
    }
    match within(budget, || pack_in(bytes)) {
        Ok(pack) => assert!(pack.starts_with(b"PACK") && pack.len() < bytes.len()),
        Err(error) => assert_is_short(error.to_string()),
    }
    if let Ok(Some(said)) = within(budget, || refusal_in(bytes)) {
        assert_is_short(said);
    }
}

#[test]
fn noise_stays_within_limits() {
    let inputs = prop_oneof![noise(), GIT.jumbled(), GIT.jumbled().prop_map(|content| framed(&content))];
    check(2000, inputs, |bytes| assert_read_within_limits(&bytes));
}

#[test]
fn floods_stay_within_limits() {
    check(60, floods(), |bytes| assert_read_within_limits(&bytes));
}

#[test]
fn damaged_replies_stay_within_limits() {
    check(1000, GIT.mutated(replies()), |bytes| assert_read_within_limits(&bytes));
}

#[test]
fn a_length_is_four_hex_digits_and_counts_itself() {
    check(300, string_regex("[0+ ]00[0-9]").unwrap(), |head| {
        let length = usize::from(head.as_bytes()[3] - b'0');
        let bytes = format!("{head}{}0000", "a".repeat(length.saturating_sub(4)));
        assert_eq!(Refs::parse(bytes.as_bytes()).is_ok(), head.starts_with('0') && !(1..4).contains(&length));
    });
}

#[test]
fn an_advertisement_gives_its_refs_and_is_complete_only_at_its_end() {
    check(200, (refs(), select(&["\n", ""][..])), |(refs, line_end)| {
        let bytes = advertisement(&refs, line_end);
        let mut progress = Progress::default();
        assert!((0..=bytes.len()).all(|end| progress.is_complete(&bytes[..end]) == (end == bytes.len())));
        let parsed = Refs::parse(&bytes).unwrap();
        assert!(refs.iter().all(|(name, commit)| parsed.get(name).as_ref() == Some(commit)));
        assert_eq!(parsed.offered(&["shallow", "side-band", "ofs-delta"]), " shallow");
    });
}

#[test]
fn a_pack_survives_any_split_into_packets() {
    check(300, (vec(any::<u8>(), 0..100), 1..40_usize, any::<Index>()), |(content, size, pause)| {
        let pack = [b"PACK", &content[..]].concat();
        let (first, second) = pack.split_at(pause.index(pack.len()));
        let reply = [framed(b"NAK\n"), in_band(1, first, size), in_band(2, b"50%", size), in_band(1, second, size)];
        assert_eq!(pack_in(&reply.concat()).unwrap(), pack);
    });
}

#[test]
fn only_the_report_says_whether_a_push_was_taken() {
    check(300, (any::<bool>(), proptest::option::of(1..40_usize)), |(is_taken, band_size)| {
        let mut reply = report(if is_taken { "ok refs/heads/a\n" } else { "ng refs/heads/a declined\n" });
        if let Some(size) = band_size {
            reply = [in_band(2, b"ok says a hook\n", size), in_band(1, &reply, size)].concat();
        }
        match refusal_in(&reply).unwrap() {
            None => assert!(is_taken),
            Some(said) => {
                assert!(!is_taken && said.ends_with("  ng refs/heads/a declined"), "{said}");
                assert_eq!(said.starts_with("  ok says a hook\n"), band_size.is_some());
            }
        }
    });
}
