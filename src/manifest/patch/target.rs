//! Which objects a patch is for.

use std::sync::LazyLock;

use regex::{Regex, bytes};
use serde_json::Value;

use crate::manifest::Object;

/// The time that a pattern takes to compile grows with this. A list of a hundred names needs about half of it.
const LARGEST_COMPILED_PATTERN: usize = 256 << 10;
const LONGEST_PATTERN: usize = 8 << 10;
/// The compiler recurses into each group, repetition and alternation, and its own limit is more than a stack is sure
/// to hold.
const DEEPEST_PATTERN: u32 = 50;

/// kustomize's `target`. The first five are regular expressions, which must match the whole value.
#[derive(Default)]
pub struct Selectors<'a> {
    pub group: Option<&'a str>,
    pub version: Option<&'a str>,
    pub kind: Option<&'a str>,
    pub name: Option<&'a str>,
    pub namespace: Option<&'a str>,
    pub labels: Option<&'a str>,
    pub annotations: Option<&'a str>,
}

#[derive(Clone)]
pub struct Target {
    /// For the group, version, kind, name and namespace.
    patterns: Vec<Option<bytes::Regex>>,
    labels: Vec<Requirement>,
    annotations: Vec<Requirement>,
}

#[derive(Clone)]
struct Requirement {
    key: String,
    /// With none, any value.
    values: Vec<String>,
    is_negated: bool,
}

impl Target {
    pub fn new(selectors: &Selectors) -> Result<Self, String> {
        let patterns = [selectors.group, selectors.version, selectors.kind, selectors.name, selectors.namespace];
        Ok(Self {
            patterns: patterns
                .into_iter()
                .map(|pattern| pattern.map(compile_pattern).transpose())
                .collect::<Result<_, _>>()?,
            labels: requirements(selectors.labels.unwrap_or_default())?,
            annotations: requirements(selectors.annotations.unwrap_or_default())?,
        })
    }

    /// The object that a patch with no target names. Its version is not compared, so that it outlives an upgrade.
    pub(super) fn naming(patch: &Object) -> Result<Self, String> {
        let id = patch.id();
        if id.kind.is_empty() || id.name.is_empty() {
            return Err("it has no target, and no kind and metadata.name of its own; add either".into());
        }
        let [group, kind, name, namespace] =
            [id.group, id.kind, id.name, id.namespace].map(|it| (!it.is_empty()).then(|| regex::escape(&it)));
        let (group, kind, name, namespace) = (group.as_deref(), kind.as_deref(), name.as_deref(), namespace.as_deref());
        Self::new(&Selectors { group, kind, name, namespace, ..Selectors::default() })
    }

    pub(super) fn selects(&self, object: &Object) -> bool {
        self.selects_known_as(object, &[object.name()], &[object.namespace()])
    }

    /// Any one of the names will do, and any one of the namespaces.
    pub(in crate::manifest) fn selects_known_as(&self, object: &Object, names: &[&str], namespaces: &[&str]) -> bool {
        let (reference, metadata) = (object.reference(), &object["metadata"]);
        let fields: [&[&str]; 5] = [&[&reference.id.group], &[&reference.version], &[object.kind()], names, namespaces];
        let matches = |(pattern, values): (&Option<bytes::Regex>, &[&str])| {
            pattern.as_ref().is_none_or(|pattern| values.iter().any(|value| pattern.is_match(value.as_bytes())))
        };
        self.patterns.iter().zip(fields).all(matches)
            && self.labels.iter().all(|requirement| requirement.holds(&metadata["labels"]))
            && self.annotations.iter().all(|requirement| requirement.holds(&metadata["annotations"]))
    }
}

impl Requirement {
    fn holds(&self, entries: &Value) -> bool {
        let value = entries[&self.key].as_str();
        value.is_some_and(|value| self.values.is_empty() || self.values.iter().any(|it| it == value)) != self.is_negated
    }
}

pub(in crate::manifest) fn compile_pattern(pattern: &str) -> Result<bytes::Regex, String> {
    let too_large = || "a regular expression in it is too large; repeat less, or use a label selector".into();
    if pattern.len() > LONGEST_PATTERN {
        return Err(too_large());
    }
    // In Go, `\w` and its like are ASCII. With all of Unicode each would take a thousand times the room.
    let needs_unicode = !pattern.is_ascii() || pattern.to_lowercase().contains(r"\p");
    let mut builder = bytes::RegexBuilder::new(&format!("^(?:{pattern})$"));
    builder.unicode(needs_unicode).size_limit(LARGEST_COMPILED_PATTERN).nest_limit(DEEPEST_PATTERN);
    builder.build().map_err(|error| match error {
        regex::Error::CompiledTooBig(_) => too_large(),
        _ => {
            format!("{pattern:?} is not a regular expression, or nests too deep; for any text, write .*")
        }
    })
}

/// Kubernetes' selector syntax: `a=b`, `a!=b`, `a in (b,c)`, `a notin (b,c)`, `a` and `!a`, joined by commas.
fn requirements(selector: &str) -> Result<Vec<Requirement>, String> {
    static TERM: LazyLock<Regex> = LazyLock::new(|| {
        let comparison = r"\s*(?<op>==?|!=)\s*(?<value>[A-Za-z0-9_.-]*)|\s+(?<set>in|notin)\s*\((?<values>[^()]*)\)";
        Regex::new(&format!(
            r"^\s*(?:!\s*(?<absent>[A-Za-z0-9_./-]+)|(?<key>[A-Za-z0-9_./-]+)(?:{comparison})?)\s*(?:,|$)"
        ))
        .expect("it is valid")
    });
    let (mut all, mut rest) = (Vec::new(), selector.trim());
    while !rest.is_empty() {
        let term = TERM
            .captures(rest)
            .ok_or_else(|| format!("{selector:?} is not a selector; write one as `a=b,c in (d,e)`"))?;
        let part = |name| term.name(name).map(|found| found.as_str());
        let values = part("value").or(part("values")).into_iter().flat_map(|values| values.split(','));
        all.push(Requirement {
            key: part("absent").or(part("key")).unwrap_or_default().to_owned(),
            values: values.map(|value| value.trim().to_owned()).collect(),
            is_negated: part("absent").is_some() || part("op") == Some("!=") || part("set") == Some("notin"),
        });
        rest = &rest[term[0].len()..];
    }
    Ok(all)
}

#[cfg(test)]
mod properties;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_pattern_is_refused_before_the_stack_runs_out() {
        let nested = |depth| compile_pattern(&format!("{}a{}", "(".repeat(depth), "){1,2}".repeat(depth)));
        assert!(nested(5).is_ok());
        assert!(nested(120).unwrap_err().contains("nests too deep"));
        assert!(compile_pattern(&format!("a{}", "{1,2}".repeat(240))).unwrap_err().contains("nests too deep"));
    }
}
