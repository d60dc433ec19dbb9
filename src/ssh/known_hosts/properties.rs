//! Properties of reading `known_hosts`, and of the keys that it gives for a host.

use base64::{Engine, engine::general_purpose::STANDARD};
use proptest::{collection::vec, prelude::*, sample::select, string::string_regex};

use super::*;
use crate::testing::{Syntax, check, noise, sizes, within};

#[rustfmt::skip]
const LINES: Syntax = Syntax {
    tokens: &[
        b"\n", b"\r", b" ", b"\t", b"#", b",", b"!", b"*", b"?", b"|", b"|1|", b"[", b"]:22", b"git.example", b"@revoked ",
        b"@", b"ssh-ed25519 ", b"AAAA", b"////", b"=", b"\xc4\xb0",
    ],
    brackets: &[(b"[", b"]"), (b"*", b"?"), (b"*,", b"")],
};

/// A key is fields that each begin with their length.
const KEY: Syntax = Syntax {
    tokens: &[b"\0\0\0\0", b"\xff\xff\xff\xff", b"\0\x0f\xff\xff", b"\0\0\0\x07ssh-rsa", b"\0\0\0\x01\x80"],
    brackets: &[(b"\0\0\0\x04", b"")],
};

/// The decoder of keys reserves up to 1 MiB on the word of a declared length, and the first bad line ends the reading.
const FIXED_BYTES: usize = (2 << 20) + (64 << 10);
const BYTES_PER_BYTE: usize = 256;

fn blob(id: u8) -> Vec<u8> {
    [&b"\0\0\0\x0bssh-ed25519\0\0\0\x20"[..], &[id; 32]].concat()
}

fn key(id: u8) -> String {
    format!("ssh-ed25519 {}", STANDARD.encode(blob(id)))
}

fn hashed(name: &str) -> String {
    let salt = [7; 20];
    let hash = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt), name.as_bytes());
    format!("|1|{}|{}", STANDARD.encode(salt), STANDARD.encode(hash))
}

fn host() -> Host {
    Host { name: "git.example".into(), port: 22 }
}

fn found(text: &str, host: &Host) -> Vec<String> {
    keys_for(text, host).iter().map(|key| key.to_openssh().unwrap()).collect()
}

/// The meaning of a pattern, stated as simply as it can be and with no regard for time.
fn fits(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        ([b'*', rest @ ..], _) => (0..=name.len()).any(|skipped| fits(rest, &name[skipped..])),
        ([wanted, rest @ ..], [next, more @ ..]) => (*wanted == b'?' || wanted == next) && fits(rest, more),
        _ => pattern.is_empty() && name.is_empty(),
    }
}

fn assert_read_within_limits(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let budget = FIXED_BYTES + BYTES_PER_BYTE * text.len();
    let keys = within(budget, || keys_for(&text, &host()));
    match within(budget, || check_known_hosts(&text)) {
        Ok(()) => assert!(keys.len() <= text.lines().count()),
        Err(problem) => assert!(keys.is_empty() && problem.len() < 100),
    }
}

#[test]
fn noise_stays_within_limits() {
    check(1000, prop_oneof![noise(), LINES.jumbled()], |bytes| assert_read_within_limits(&bytes));
}

#[test]
fn damaged_lines_stay_within_limits() {
    let (plain, hidden, revoked) = (key(1), key(2), key(3));
    let sample =
        format!("# A\n*.example,!b?d,[a]:2 {plain} note\n{} {hidden}\n@revoked * {revoked}\n", hashed("git.example"));
    assert_eq!(found(&sample, &host()).len(), 2);
    check(400, LINES.mutated(Just(sample)), |bytes| assert_read_within_limits(&bytes));
}

#[test]
fn damaged_keys_stay_within_limits() {
    let samples = [
        ("ssh-ed25519", blob(1)),
        ("ssh-rsa", [&b"\0\0\0\x07ssh-rsa\0\0\0\x03\x01\0\x01\0\0\x01\0"[..], &[0x55; 256]].concat()),
        (
            "ecdsa-sha2-nistp256",
            [&b"\0\0\0\x13ecdsa-sha2-nistp256\0\0\0\x08nistp256\0\0\0\x41\x04"[..], &[1; 64]].concat(),
        ),
    ];
    for (algorithm, sample) in samples {
        let line = |blob: &[u8]| format!("git.example {algorithm} {}", STANDARD.encode(blob));
        assert!(knows(&line(&sample), &host()), "{algorithm}");
        check(100, KEY.mutated(Just(sample)), |blob| assert_read_within_limits(line(&blob).as_bytes()));
    }
}

#[test]
fn a_key_is_given_if_a_pattern_fits_and_nothing_forbids_it() {
    let patterns = vec(string_regex("!?[ab.*?]{1,4}").unwrap(), 1..4);
    let lines = vec((select(&["", "", "", "@revoked ", "@cert-authority "][..]), patterns, 0..4_u8), 1..4);
    check(300, (lines, string_regex("[ab.]{1,4}").unwrap()), |(lines, name)| {
        let text: String = lines
            .iter()
            .map(|(marker, patterns, id)| format!("{marker}{} {}\n", patterns.join(","), key(*id)))
            .collect();
        // A pattern may also name the host with its port, even the usual one.
        let names = [name.clone(), format!("[{name}]:22")];
        let is_fit = |pattern: &str| names.iter().any(|name| fits(pattern.as_bytes(), name.as_bytes()));
        let mut expected = Vec::new();
        for (_, patterns, id) in &lines {
            let is_excluded = patterns.iter().filter_map(|it| it.strip_prefix('!')).any(is_fit);
            let is_marked = lines.iter().any(|(marker, _, other)| !marker.is_empty() && other == id);
            if patterns.iter().any(|it| is_fit(it)) && !is_excluded && !is_marked {
                expected.push(key(*id));
            }
        }
        assert_eq!(found(&text, &Host { name, port: 22 }), expected);
    });
}

#[test]
fn an_exclusion_holds_however_long_it_is() {
    check(20, sizes(15), |stars| assert!(!knows(&format!("*,!{}*.example {}", "*".repeat(stars), key(1)), &host())));
}

#[test]
fn a_host_is_known_by_each_form_of_its_name() {
    let name = string_regex("[a-cA-C][a-cA-C0-9.-]{0,12}").unwrap();
    check(100, (name, prop_oneof![Just(22), 1..=u16::MAX]), |(name, port)| {
        let host: Host = format!("{name}:{port}").parse().unwrap();
        for form in [host.to_string(), format!("[{name}]:{port}"), hashed(&host.to_string().to_lowercase())] {
            let line = format!("{form} {}", key(1));
            assert!(knows(&line, &host), "{form}");
            assert!(!knows(&line, &Host { name: name.clone(), port: port ^ 1 }), "{form}");
        }
    });
}
