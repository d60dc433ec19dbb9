//! Paths to a field as kubectl writes them: `.status.conditions[?(@.type=="Ready")].message`, `{.data.tls\.crt}`.

use std::str::FromStr;

use jsonpath_rust::JsonPath;
use serde_json::Value;

use super::{Object, data::decoded, kinds, text};

const LONGEST_PATH: usize = 1 << 10;
/// The parser backtracks, so each level of brackets multiplies its time.
const DEEPEST_BRACKETS: usize = 6;
/// Each `..`, and each `$` in a filter, searches the object again for every match so far.
const MOST_SEARCHES: usize = 2;
/// Each list in brackets multiplies the matches by its length.
const MOST_COMBINATIONS: usize = 64;

/// Held as standard JSONPath.
pub struct FieldPath(String);

impl FieldPath {
    /// Nothing where the field is absent or empty. Several matches are joined by spaces, as in kubectl, and a
    /// Secret's data is decoded unless it is not text.
    pub fn read(&self, object: &Object) -> Option<String> {
        let as_text = |value: &Value| match value {
            Value::String(text) if self.is_encoded_in(object) => decoded(text).unwrap_or(text.clone()),
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            other => Some(other.to_string()).filter(|json| json != "[]" && json != "{}").unwrap_or_default(),
        };
        let found: Vec<_> =
            object.0.query(&self.0).ok()?.into_iter().map(as_text).filter(|text| !text.is_empty()).collect();
        (!found.is_empty()).then(|| found.join(" "))
    }

    /// Whether what is read is one value of a Secret, left in base64.
    pub fn is_binary(&self, object: &Object) -> bool {
        let found = object.0.query(&self.0).unwrap_or_default();
        self.is_encoded_in(object) && matches!(found[..], [one] if decoded(text(one)).is_none())
    }

    fn is_encoded_in(&self, object: &Object) -> bool {
        object.is(kinds::SECRET) && self.0.starts_with("$['data'][")
    }
}

impl FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST_PATH {
            return Err(format!("The path is longer than {LONGEST_PATH} bytes. Shorten it."));
        }
        let bare = text
            .trim()
            .strip_prefix('{')
            .and_then(|it| it.strip_suffix('}'))
            .unwrap_or(text)
            .trim()
            .trim_start_matches('$');
        let standard =
            format!("${}", bracketed(&if bare.starts_with(['.', '[']) { bare.to_owned() } else { format!(".{bare}") }));
        check_cost(&standard).map_err(|excess| format!("{text:?} has {excess}. Name the field more directly."))?;
        match Value::Null.query(&standard) {
            Ok(_) if standard != "$" => Ok(Self(standard)),
            _ => Err(format!(
                "{text:?} is not a path. Write one as .status.endpoint.address, with \\. for a dot in a name."
            )),
        }
    }
}

/// Refuses what would let a short path take exponential time, to parse or to follow.
fn check_cost(standard: &str) -> Result<(), String> {
    let syntax = without_strings(standard);
    // The first `$` is the one with which every path begins.
    if syntax.matches("..").count() + syntax.matches('$').count() - 1 > MOST_SEARCHES {
        return Err(format!("a .., or a $ in a filter, more than {MOST_SEARCHES} times"));
    }
    // Each open bracket has the number of choices in it so far.
    let (mut open, mut combinations) = (Vec::new(), 1_usize);
    for next in syntax.chars() {
        match next {
            '[' | '(' => open.push(1),
            ',' => open.last_mut().into_iter().for_each(|choices| *choices += 1),
            ']' | ')' => combinations = combinations.saturating_mul(open.pop().unwrap_or(1)),
            _ => {}
        }
        if open.len() > DEEPEST_BRACKETS {
            return Err(format!("brackets more than {DEEPEST_BRACKETS} deep"));
        }
    }
    if combinations > MOST_COMBINATIONS {
        return Err(format!("lists in brackets that make more than {MOST_COMBINATIONS} combinations"));
    }
    Ok(())
}

fn without_strings(standard: &str) -> String {
    let (mut syntax, mut chars, mut quote) = (String::new(), standard.chars(), None);
    while let Some(next) = chars.next() {
        match (quote, next) {
            (None, '\'' | '"') => quote = Some(next),
            (None, _) => syntax.push(next),
            (Some(_), '\\') => _ = chars.next(),
            (Some(open), _) if open == next => quote = None,
            (Some(_), _) => {}
        }
    }
    syntax
}

/// Turns each `.name` into `['name']`, since standard JSONPath has no dashes, slashes or escapes in the first form.
fn bracketed(path: &str) -> String {
    let (mut out, mut chars) = (String::new(), path.chars().peekable());
    while let Some(next) = chars.next() {
        match next {
            '\'' | '"' => {
                let quoted: String = chars.by_ref().take_while(|it| *it != next).collect();
                out += &format!("{next}{}{next}", quoted.replace("\\.", "."));
            }
            '.' if chars.next_if_eq(&'.').is_some() => out += &format!("..{}", name(&mut chars)),
            '.' if !out.ends_with(|it: char| it.is_ascii_digit()) => out += &name(&mut chars),
            other => out.push(other),
        }
    }
    out
}

fn name(chars: &mut std::iter::Peekable<std::str::Chars>) -> String {
    let (mut name, starts_with_star) = (String::new(), chars.peek() == Some(&'*'));
    while let Some(next) = chars.next_if(|it| !".[]()=!<> &|".contains(*it)) {
        name.extend(if next == '\\' { chars.next() } else { Some(next) });
    }
    match name.as_str() {
        "" => name,
        "*" if starts_with_star => "[*]".into(),
        _ => format!("['{}']", name.replace('\\', r"\\").replace('\'', r"\'")),
    }
}

#[cfg(test)]
mod properties;

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn paths_read_what_kubectl_reads() {
        let object = Object(json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": { "labels": { "app.example/my-name": "shop" } }, "data": { "tls.crt": "cGVt" },
            "status": { "empty": "", "none": [], "zero": 0, "ports": [{ "port-name": "a.b", "port": 80 }, { "port-name": "c", "port": 443 }] },
        }));
        for (path, expected) in [
            (r".metadata.labels.app\.example/my-name", Some("shop")),
            (r"{.metadata.labels['app\.example/my-name']}", Some("shop")),
            (r"data.tls\.crt", Some("pem")),
            (r#".status.ports[?(@.port-name=="a.b")].port"#, Some("80")),
            (".status.ports[?(@.port>80.5)].port-name", Some("c")),
            (".status.ports[*].port", Some("80 443")),
            ("$.status.ports[-1].port", Some("443")),
            ("..zero", Some("0")),
            (".status.empty", None),
            (".status.none", None),
            (".status.absent.deeper", None),
        ] {
            assert_eq!(path.parse::<FieldPath>().unwrap().read(&object).as_deref(), expected, "{path}");
        }
        assert!([".a[", "{}", ".a[?(@.b=="].iter().all(|path| path.parse::<FieldPath>().is_err()));
    }

    #[test]
    fn an_escaped_character_stands_for_itself() {
        let object = Object(json!({ "it's": "quote", "a\\b": "backslash", "*": "star" }));
        for (path, expected) in [(r".it\'s", "quote"), (r".a\\b", "backslash"), (r".\*", "star")] {
            assert_eq!(path.parse::<FieldPath>().unwrap().read(&object).as_deref(), Some(expected), "{path}");
        }
    }

    #[test]
    fn a_path_that_could_take_too_long_is_refused() {
        for (allowed, refused, problem) in [
            (".a".repeat(512), ".a".repeat(513), "longer than 1024 bytes"),
            ("[?(((((@)))))]".into(), "[?((((((@))))))]".into(), "brackets more than 6 deep"),
            ("..a".repeat(2), "..a".repeat(3), "more than 2 times"),
            ("[0,0]".repeat(6), "[0,0]".repeat(7), "more than 64 combinations"),
            (format!("[0{}]", ",0".repeat(63)), format!("[0{}]", ",0".repeat(64)), "more than 64 combinations"),
            ("[?(@.a==$.b)]".repeat(2), "[?(@.a==$.b)]".repeat(3), "more than 2 times"),
        ] {
            assert!(allowed.parse::<FieldPath>().is_ok(), "{allowed}");
            assert!(refused.parse::<FieldPath>().is_err_and(|error| error.contains(problem)), "{refused}");
        }
    }
}
