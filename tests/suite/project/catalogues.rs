//! The Fluent catalogues agree with the code, and with each other.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use clawcrew::notices::{Language, SUBJECTS};
use fluent_syntax::ast::{Entry, Expression, InlineExpression, Pattern, PatternElement};
use regex::Regex;

use crate::support::tree;

fn variables<'a>(pattern: &Pattern<&'a str>, found: &mut BTreeSet<&'a str>) {
    for element in &pattern.elements {
        let PatternElement::Placeable { expression } = element else {
            continue;
        };
        let inline = match expression {
            Expression::Inline(inline) => inline,
            Expression::Select { selector, variants } => {
                variants.iter().for_each(|variant| variables(&variant.value, found));
                selector
            }
        };
        match inline {
            InlineExpression::VariableReference { id } => _ = found.insert(id.name),
            InlineExpression::StringLiteral { .. } => {}
            other => panic!("only arguments and literals are checked, so do not use {other:?}"),
        }
    }
}

/// Each entry's arguments.
fn entries(catalogue: &str) -> BTreeMap<&str, BTreeSet<&str>> {
    let parsed =
        fluent_syntax::parser::parse(catalogue).unwrap_or_else(|(_, errors)| panic!("{errors:?}\n{catalogue}"));
    let mut entries = BTreeMap::new();
    for entry in &parsed.body {
        if let Entry::Message(message) = entry {
            let mut found = BTreeSet::new();
            variables(message.value.as_ref().expect(message.id.name), &mut found);
            let twice = entries.insert(message.id.name, found).is_some();
            assert!(!twice, "{} is there twice", message.id.name);
        }
    }
    entries
}

#[test]
fn every_catalogue_has_exactly_the_notices_and_arguments_of_the_code() {
    let mut problems = Vec::new();
    for subject in SUBJECTS {
        for (language, catalogue) in Language::ALL.iter().zip(subject.catalogues) {
            let place = format!("{} in {}", subject.name, language.tag());
            let mut entries = entries(catalogue);
            for (id, fields) in subject.variants {
                match entries.remove(id) {
                    None => problems.push(format!("{place} lacks {id}")),
                    Some(used) if used != BTreeSet::from_iter(fields.iter().copied()) => {
                        problems.push(format!("{place}: {id} uses {used:?}, but has {fields:?}"));
                    }
                    Some(_) => {}
                }
            }
            problems.extend(entries.keys().map(|id| format!("{place}: {id} is no variant")));
        }
    }
    assert!(problems.is_empty(), "{problems:#?}");
}

/// The ledger's posting functions take no strings, so this is the one way left to post bare English.
#[test]
fn no_literal_is_passed_off_as_somebody_elses_text() {
    let literal = Regex::new(r#"[vV]erbatim\(\s*&?(format!\(\s*)?"[^"]*[A-Za-z]+ [a-z]+"#).unwrap();
    assert!(literal.is_match(r#"Notice::verbatim(format!("{id} has ended"))"#));
    for file in tree::files_of_kind(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "rs") {
        let code = fs::read_to_string(&file).unwrap();
        assert_eq!(literal.find(&code), None, "{}: make it a notice", file.display());
    }
}

#[test]
fn every_notice_is_used() {
    let files = tree::files_of_kind(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "rs");
    let code: String = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    let path = Regex::new(r"[A-Z][A-Za-z]*::[A-Z][A-Za-z0-9]*").unwrap();
    let used: BTreeSet<&str> = path.find_iter(&code).map(|found| found.as_str()).collect();
    let declared = SUBJECTS
        .iter()
        .flat_map(|subject| subject.variants.iter().map(|(id, _)| format!("{}::{id}", subject.name)));
    let unused: Vec<String> = declared.filter(|name| !used.contains(name.as_str())).collect();
    assert!(unused.is_empty(), "{unused:?}");
}
