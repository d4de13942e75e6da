//! Inputs that a parser once got wrong.

use clawcrew::{
    adapters::{
        channels::{Markup, Style, Unit, markdown::Document},
        model::Frames,
    },
    config::{Config, Env},
    hub,
    workflow::{
        file::{Known, Workflow},
        lang::{pipeline, reference::Scope, shell},
    },
};
use serde_json::json;

use super::properties::markdown;
use crate::support::{config::write, desk::Desk};

fn rendered(source: &str, markup: Markup) -> String {
    let part = Document::parse(source).part(
        0,
        Style {
            markup,
            limit: 4000,
            unit: Unit::Chars,
        },
    );
    part.map(|part| part.text).unwrap_or_default()
}

fn scope(value: &str) -> Scope {
    Scope {
        args: json!({"v": value}).as_object().unwrap().clone().into(),
        ..Scope::default()
    }
}

#[test]
fn a_line_that_looks_like_a_link_definition_is_still_said() {
    assert_eq!(rendered("[研究员]: 完成了", Markup::Plain), "[研究员]: 完成了");
    assert_eq!(rendered("- [a]: done\n- b", Markup::Plain), "- [a]: done\n- b");
    assert_eq!(
        rendered("> [a]: 1\n> [b]: 2", Markup::Feishu),
        "> \\[a]: 1  \n> \\[b]: 2"
    );
}

#[test]
fn a_row_with_more_cells_than_the_head_keeps_them() {
    assert_eq!(
        rendered("|a|\n|-|\n|x|y|", Markup::Plain),
        "| a      |\n| ------ |\n| x \\| y |"
    );
    markdown::check("\u{c}|品|数|\n|-|-|");
}

#[test]
fn a_lone_carriage_return_in_code_loses_nothing() {
    markdown::check("1. 甲\n   -     a\n  \r   乙");
    assert_eq!(rendered("```\na\rb\n```", Markup::Plain), "a\nb");
}

#[test]
fn text_opens_no_fence_and_no_tag() {
    for source in [
        r"\`\`\`",
        "&#126;~~ a",
        "a&#13;~~~",
        "<div>\r~~~\rb",
        "[a]&#40;`x)<at a>`",
        "<div>\n~~~",
        "a&#92;`<at user_id=\"all\"></at>`",
    ] {
        markdown::check(source);
    }
}

#[test]
fn a_value_after_a_backslash_leaves_the_rest_of_the_json_in_step() {
    let (template, wanted) = (r#"["C:\${v}", "${v}"]"#, r#"["C:\\a", "a"]"#);
    assert_eq!(scope("a").fill_json(template), wanted);
    let script = shell::bind(&format!("x --args-json '{template}'"), &scope("a")).unwrap();
    assert_eq!(Vec::from_iter(script.vars.iter().map(|(_, value)| value)), ["\\a", "a"]);
}

#[test]
fn a_pipeline_too_long_for_its_items_to_be_stored_is_refused() {
    assert!(
        pipeline::parse(&"map --wrap a |".repeat(5000))
            .unwrap_err()
            .contains("stages")
    );
}

#[test]
fn a_long_command_without_spaces_is_read_once() {
    for word in ["case;", "[[;"] {
        let command = word.repeat(100_000);
        assert_eq!(shell::bind(&command, &Scope::default()).unwrap().text, command);
    }
}

#[test]
fn a_workflow_full_of_the_shells_own_variables_is_checked_in_one_pass() {
    let command = "$x.stdout ${x.y} ".repeat(30_000) + "; x=1";
    let steps = json!([{"id": "a", "run": command}, {"id": "x", "run": "true"}]);
    assert!(Workflow::parse("f", &json!({"steps": steps}).to_string(), Known::default()).is_ok());
}

#[test]
fn a_line_of_spaces_does_not_hide_the_json_lines_after_it() {
    let mut body = &b" \n{}\n"[..];
    assert!(matches!(Frames::default().next(&mut body), Ok(Some(_))));
}

#[test]
fn a_skill_with_deeply_nested_metadata_still_loads() {
    let desk = Desk::new(&json!({"agents": {"list": [{"id": "ann"}]}}));
    desk.put(
        "workspaces/ann/skills/a/SKILL.md",
        format!("---\nmetadata: \"{}\"\n---\n", "[".repeat(7900)),
    );
    assert_eq!(desk.workspace("ann").skills().len(), 1);
}

#[test]
fn a_comment_after_an_empty_variable_is_not_its_value() {
    let home = tempfile::tempdir().unwrap();
    write(home.path(), ".env", "A= # paste it here\nB=#1 # first\n");
    let text = "{agents: {list: [{id: 'a', description: '${A:-none} ${B}'}]}}";
    let config = Config::parse(text, &home.path().join("openclaw.json"), &Env::default()).unwrap();
    assert_eq!(config.agents["a"].description.as_deref(), Some("none #1"));
}

#[test]
fn the_hub_takes_every_name_that_it_gives() {
    let longest = (1..300)
        .rev()
        .find_map(|length| hub::file_name(&"a".repeat(length)).ok())
        .unwrap();
    assert_eq!(hub::file_name(&longest).unwrap(), longest);
}
