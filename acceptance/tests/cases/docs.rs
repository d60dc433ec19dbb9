//! The reference part of each page of `docs/` is made from the schema. `FLUX_WRITE_DOCS=1` rewrites it.

use std::{env, fs};

use acceptance::{Workspace, text, tools};
use serde_json::Value;

const MARKER: &str = "<!-- From here on, generated from the schema. -->\n";

fn type_name(ty: &Value) -> String {
    ty.as_str().map_or_else(|| format!("{} of {}", text(&ty[0]), type_name(&ty[1])), String::from)
}

/// The registries group a reference so.
const GROUPS: [&str; 3] = ["Required", "Optional", "Read-Only"];

fn group_of(attribute: &Value) -> &'static str {
    GROUPS[if attribute["required"] == true {
        0
    } else if attribute["optional"] == true {
        1
    } else {
        2
    }]
}

fn entry(name: &str, path: &str, attribute: &Value) -> String {
    let mut kind = match attribute["nested_type"]["nesting_mode"].as_str() {
        Some("single") => "object".to_owned(),
        Some(collection) => format!("{collection} of objects"),
        None => type_name(&attribute["type"]),
    };
    if nested_in(name, attribute).is_some() {
        kind = format!("[{kind}](#nested-schema-for-{})", path.replace('.', ""));
    }
    if attribute["write_only"] == true {
        kind += ", write-only";
    } else if attribute["sensitive"] == true {
        kind += ", sensitive";
    }
    let description = text(&attribute["description"]);
    assert_makes_sense_alone(path, description);
    format!("- `{name}` ({kind}) {description}\n")
}

/// An editor shows a description with nothing around it. This catches the usual fragments, and cannot parse English.
fn assert_makes_sense_alone(path: &str, description: &str) {
    let first = description.split(". ").next().unwrap();
    let is_fragment = ["Of ", "For ", "In ", "As ", "From ", "Such ", "Where ", "What ", "How ", "Its "]
        .iter()
        .any(|it| first.starts_with(it));
    let is_whole = !is_fragment
        && first.split(' ').count() >= 4
        && description.ends_with('.')
        && !description.contains("Default:");
    assert!(is_whole, "the description of {path} is not made of whole sentences: {description}");
}

/// Each of `clusters` is shaped like `kubernetes`, and so is not listed again.
fn nested_in<'a>(name: &str, attribute: &'a Value) -> Option<&'a Value> {
    attribute["nested_type"].get("attributes").filter(|_| name != "clusters")
}

fn section(prefix: &str, attributes: &Value) -> String {
    let (mut lists, attributes) = (String::new(), attributes.as_object().unwrap());
    for group in GROUPS {
        let members = attributes.iter().filter(|(_, attribute)| group_of(attribute) == group);
        let entries: String =
            members.map(|(name, attribute)| entry(name, &format!("{prefix}{name}"), attribute)).collect();
        let heading = if prefix.is_empty() { format!("### {group}") } else { format!("{group}:") };
        if !entries.is_empty() {
            lists += &format!("\n{heading}\n\n{entries}");
        }
    }
    for (name, attribute) in attributes {
        if let Some(inner) = nested_in(name, attribute) {
            lists +=
                &format!("\n### Nested schema for `{prefix}{name}`\n{}", section(&format!("{prefix}{name}."), inner));
        }
    }
    lists
}

case! {
    fn the_reference_pages_are_current() {
        let printed = Workspace::with_provider("tofu", "").run(&["providers", "schema", "-json"]).succeeds().text;
        let schemas = &serde_json::from_str::<Value>(&printed).unwrap()["provider_schemas"]["terraform.local/flux/flux"];
        let mut pages = vec![("index".to_owned(), &schemas["provider"])];
        for (folder, kind) in [("resources", "resource_schemas"), ("data-sources", "data_source_schemas"), ("ephemeral-resources", "ephemeral_resource_schemas")] {
            pages.extend(schemas[kind].as_object().unwrap().iter().map(|(name, schema)| (format!("{folder}/{}", &name[5..]), schema)));
        }
        assert_eq!(pages.len(), 11);
        for (name, schema) in pages {
            let path = tools::project().join(format!("docs/{name}.md"));
            let page = fs::read_to_string(&path).unwrap();
            let current = format!("{}{MARKER}\n## Schema\n{}", page.split(MARKER).next().unwrap(), section("", &schema["block"]["attributes"]));
            if env::var_os("FLUX_WRITE_DOCS").is_some() {
                fs::write(&path, &current).unwrap();
            }
            assert!(fs::read_to_string(&path).unwrap() == current, "docs/{name}.md is stale; run this test with FLUX_WRITE_DOCS=1");
        }
    }
}
