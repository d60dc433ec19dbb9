//! Finding the names that the CLI drops.
//!
//! The CLI converts an object to an attribute's type by dropping each name that the type lacks, so `paht = "eu"` never
//! reaches a provider. It does stand in the configuration's files, and the CLI starts a provider in their folder. This
//! only ever warns: such a configuration is valid, and the files may not be those that a saved plan was made from.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path as FilePath, PathBuf},
    sync::{LazyLock, Mutex, PoisonError},
};

use hcl_edit::{
    Span,
    expr::{Expression, Object, ObjectKey},
    structure::Block,
};

use super::{Attribute, Diagnostic, Kind, Nesting, Report, Schema};
use crate::input;

/// Names that are less alike than this, by Jaro's measure, are not suggested for each other.
const LEAST_LIKENESS: f64 = 0.8;

static FILES: LazyLock<Vec<(PathBuf, String)>> = LazyLock::new(configuration_files);
/// A call does not say which block it is about. So the first one for a type warns of all blocks of that type.
static CHECKED: Mutex<BTreeSet<(&str, String)>> = Mutex::new(BTreeSet::new());

/// `block` is the keyword and the first label of the blocks that have this schema, such as `resource` and its type.
pub(super) fn warn_of_unknown_names(block: (&'static str, &str), schema: &Schema, report: &Report) {
    if !CHECKED.lock().unwrap_or_else(PoisonError::into_inner).insert((block.0, block.1.to_owned())) {
        return;
    }
    for (path, text) in FILES.iter().filter(|(_, text)| text.contains(block.1)) {
        for name in unknown_names(text, block, schema) {
            let advice = match name.likely {
                Some(likely) => format!("Did you mean {likely}?"),
                None => "Remove it, or look its name up in the manual.".to_owned(),
            };
            let detail = format!(
                "{} line {}: there is no {}, and the CLI drops it without a word. {advice}",
                path.display(),
                text[..name.offset].matches('\n').count() + 1,
                name.path
            );
            report.add(Diagnostic::warning(format!("{} has no effect", name.path), detail));
        }
    }
}

/// The CLI itself reports a file that cannot be read or parsed, so such a file is passed over here.
fn configuration_files() -> Vec<(PathBuf, String)> {
    let data = std::env::var_os("TF_DATA_DIR").unwrap_or(".terraform".into());
    let installed =
        input::stored_file(&FilePath::new(&data).join("modules/modules.json"), input::LARGEST).unwrap_or_default();
    let installed: serde_json::Value = serde_json::from_slice(&installed).unwrap_or_default();
    let modules = installed["Modules"].as_array().into_iter().flatten().filter_map(|module| module["Dir"].as_str());
    let mut files = Vec::new();
    for folder in modules.chain(["."]).collect::<BTreeSet<_>>() {
        for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if path.extension().is_some_and(|it| it == "tf" || it == "tofu") {
                let bytes = input::stored_file(&path, input::LARGEST).unwrap_or_default();
                let text = String::from_utf8_lossy(&bytes);
                let path = path.strip_prefix(".").unwrap_or(&path).to_owned();
                files.push((path, text.trim_start_matches('\u{feff}').to_owned()));
            }
        }
    }
    files.sort();
    files
}

struct UnknownName {
    path: String,
    offset: usize,
    likely: Option<&'static str>,
}

fn unknown_names(text: &str, (keyword, label): (&str, &str), schema: &Schema) -> Vec<UnknownName> {
    let mut found = Vec::new();
    let body = hcl_edit::parser::parse_body(text).unwrap_or_default();
    let is_ours = |block: &&Block| block.labels.first().is_some_and(|it| it.as_str() == label);
    for block in body.get_blocks(keyword).filter(is_ours) {
        for attribute in &schema.attributes {
            if let Some(given) = block.body.get_attribute(attribute.name) {
                check_value(&given.value, &attribute.kind, attribute.name, &mut found);
            }
        }
    }
    found
}

fn check_value(value: &Expression, kind: &Kind, path: &str, found: &mut Vec<UnknownName>) {
    let Kind::Nested(nesting, attributes) = kind else { return };
    let mut objects = literals(value);
    if !matches!(nesting, Nesting::Single) {
        objects = objects.into_iter().flat_map(members).flat_map(literals).collect();
    }
    for object in objects.into_iter().filter_map(Expression::as_object) {
        check_object(object, attributes, path, found);
    }
}

fn check_object(object: &Object, attributes: &[Attribute], parent: &str, found: &mut Vec<UnknownName>) {
    for (key, value) in object.iter() {
        let name = match key {
            ObjectKey::Ident(name) => name.as_str(),
            ObjectKey::Expression(Expression::String(name)) => name.as_str(),
            ObjectKey::Expression(_) => continue,
        };
        let path = format!("{parent}.{name}");
        match attributes.iter().find(|attribute| attribute.name == name) {
            Some(attribute) => check_value(value.expr(), &attribute.kind, &path, found),
            None => {
                let offset = key.span().map_or(0, |span| span.start);
                found.push(UnknownName { path, offset, likely: most_alike(name, attributes) });
            }
        }
    }
}

/// Gives the expressions that a value may be made of, through conditions, parentheses, `merge` and `concat`.
fn literals(value: &Expression) -> Vec<&Expression> {
    match value {
        Expression::Parenthesis(inner) => literals(inner.inner()),
        Expression::Conditional(choice) => [literals(&choice.true_expr), literals(&choice.false_expr)].concat(),
        Expression::FuncCall(call) if matches!(call.name.name.as_str(), "merge" | "concat") => {
            call.args.iter().flat_map(literals).collect()
        }
        other => vec![other],
    }
}

fn members(collection: &Expression) -> Vec<&Expression> {
    match collection {
        Expression::Array(items) => items.iter().collect(),
        Expression::Object(entries) => entries.iter().map(|(_, value)| value.expr()).collect(),
        Expression::ForExpr(each) => vec![&each.value_expr],
        _ => Vec::new(),
    }
}

fn most_alike(name: &str, attributes: &[Attribute]) -> Option<&'static str> {
    let likenesses = attributes.iter().map(|it| (strsim::jaro(&name.to_lowercase(), it.name), it.name));
    let (likeness, best) = likenesses.max_by(|one, other| one.0.total_cmp(&other.0))?;
    (likeness >= LEAST_LIKENESS).then_some(best)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terraform::{List, Map, attributes, optional};

    attributes! {
        struct Outer {
            one: Inner = optional(),
            list: List<Inner> = optional(),
            map: Map<Inner> = optional(),
        }
    }

    attributes! {
        struct Inner {
            path: String = optional(),
            labels: Map<String> = optional(),
        }
    }

    #[test]
    fn a_name_is_found_wherever_it_is_written_out() {
        for (body, expected) in [
            (r#"one = { paht = "a" }"#, Some(("one.paht", Some("path")))),
            (r#"one = { "Path" : "a" }"#, Some(("one.Path", Some("path")))),
            (r#"one = var.on ? (merge(var.a, { zone = 1 })) : null"#, Some(("one.zone", None))),
            (r#"list = concat(var.a, [{ path = "" }, { lables = {} }])"#, Some(("list.lables", Some("labels")))),
            (r#"map = { for k in var.a : k => { paht = k } }"#, Some(("map.paht", Some("path")))),
            (r#"map = { any = { labels = { any = 1 }, (var.name) = 2 } }"#, None),
            (r#"one = lookup({ any = {} }, "any")"#, None),
        ] {
            let text = format!(
                "resource \"ours\" \"a\" {{\r\n{body}\r\n}}\nresource \"theirs\" \"b\" {{\none = {{ x = 1 }}\n}}\n"
            );
            let found = unknown_names(&text, ("resource", "ours"), &Schema::of::<Outer>(0, ""));
            let found: Vec<_> = found.iter().map(|name| (name.path.as_str(), name.likely)).collect();
            assert_eq!(found, Vec::from_iter(expected), "{body}");
        }
    }
}
