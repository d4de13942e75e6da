//! Conditions, stages, templates and schemas, as pure functions.

use clawcrew::{
    domain::schema,
    workflow::{
        lang::{condition::Condition, pipeline, reference::Scope},
        stages::{self, Shaped},
    },
};
use serde_json::{Value, json};

fn scope(result: Value) -> Scope {
    let mut scope = Scope::default();
    scope.set("s", result.into());
    scope
}

#[test]
fn conditions_compare_as_lobsters_do_and_status_is_also_the_verdict() {
    let scope = scope(
        json!({"status": "completed", "verdict": "rejected", "json": {"n": 5, "text": "7", "o": {"a": 1, "b": 2}, "p": {"b": 2, "a": 1}, "no": null}}),
    );
    for (text, holds) in [
        ("$s.json.n == 5.0 && $s.json.text > 6", true),
        ("$s.json.text == 7", false),
        ("$s.json.o == $s.json.p", true),
        ("$s.json.no >= 0 || $s.json.o > 0", false),
        ("$s.json.no == null && $s.json.gone != null", true),
        ("!$s.error && !!$s.json", true),
        (
            "$s.status == completed && $s.status == 'rejected' && $s.status != \"approved\"",
            true,
        ),
        ("$s.error == false && $s.skipped == false && $s.error != true", true),
        ("$s.error != false || $s.json.error == false", false),
        ("1234567890123456789 == 1234567890123456788", false),
        ("'1234567890123456789' > 1234567890123456788", true),
        ("true || false && false", true),
        ("$s.json.n > -1.5", true),
    ] {
        assert_eq!(Condition::parse(text).unwrap().holds(&scope), Ok(holds), "{text}");
    }
    assert!(Condition::parse(&"(".repeat(100_000)).unwrap_err().contains("nested"));
}

/// A random condition, and its value worked out apart.
fn formula(rng: &mut fastrand::Rng, depth: u32) -> (String, bool) {
    let (a, b) = (rng.i32(-2..3), rng.i32(-2..3));
    let kind = rng.u8(..if depth == 0 { 3 } else { 6 });
    let mut inner = || formula(rng, depth - 1);
    match kind {
        0 => (format!("{a}<={b}"), a <= b),
        1 => (format!("$s.json > {b}"), 1 > b),
        2 => (format!("'{a}' != \"{b}\""), a != b),
        3 => Some(inner())
            .map(|(text, holds)| (format!("!({text})"), !holds))
            .unwrap(),
        4 => Some((inner(), inner()))
            .map(|(x, y)| (format!("({}) && ({})", x.0, y.0), x.1 && y.1))
            .unwrap(),
        _ => Some((inner(), inner()))
            .map(|(x, y)| (format!("{} || {}", x.0, y.0), x.1 || y.1))
            .unwrap(),
    }
}

#[test]
fn random_conditions_mean_what_they_say() {
    let (mut rng, scope) = (fastrand::Rng::with_seed(1), scope(json!({"json": 1})));
    for _ in 0..2000 {
        let (text, holds) = formula(&mut rng, 4);
        assert_eq!(Condition::parse(&text).unwrap().holds(&scope), Ok(holds), "{text}");
    }
}

fn shaped(text: &str, items: Value, scope: &Scope) -> Value {
    let stages = pipeline::parse(text).unwrap();
    stages.iter().fold(items, |items, stage| {
        match stages::shape(stage, serde_json::from_value(items).unwrap(), scope).unwrap() {
            Shaped::Items(items) | Shaped::Untouched(items) => items.into(),
            Shaped::Printed(text) => text.into(),
        }
    })
}

#[test]
fn stages_reshape_items() {
    let rows = json!([{"k": "b", "n": 10, "at": 86_400_000}, {"k": "中", "n": 2.345}, {"k": "b"}]);
    for (text, expected) in [
        ("sort --key n | map --unwrap n", json!([2.345, 10, null])),
        ("where k=b | where 'n != 10' | pick k,n", json!([{"k": "b"}])),
        ("dedupe --key k | head --n 5 | map --unwrap k", json!(["b", "中"])),
        (
            "groupBy --key k | pick key,count",
            json!([{"key": "b", "count": 2}, {"key": "中", "count": 1}]),
        ),
        (
            "head --n 1 | map --wrap row label=n{{n}} | map --unwrap label",
            json!(["n10"]),
        ),
        (
            "template '{{n | round 1 | default none}}'",
            json!(["10", "2.3", "none"]),
        ),
        (
            r#"head 1 | template '{{at | date "YYYY/MM/DD"}} {{k | replace b "x|y" | split "|" | join +}}'"#,
            json!(["1970/01/02 x+y"]),
        ),
        (
            "head --n 2 | pick k,n | table",
            json!("k    n    \n---  -----\nb    10   \n中   2.345\n"),
        ),
    ] {
        assert_eq!(shaped(text, rows.clone(), &Scope::default()), expected, "{text}");
    }
}

#[test]
fn ids_with_more_digits_than_a_float_stay_apart() {
    let (low, high, scope) = (1234567890123456788_u64, 1234567890123456789_u64, Scope::default());
    let rows = json!([{"id": high.to_string()}, {"id": low.to_string()}, {"id": low}]);
    assert_eq!(
        shaped(&format!("where id={high}"), rows, &scope),
        json!([{"id": high.to_string()}])
    );
    assert_eq!(shaped("sort", json!([high, low, 0.5]), &scope), json!([0.5, low, high]));
}

#[test]
fn a_value_cannot_add_a_stage_a_placeholder_or_a_json_field() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..1000 {
        let value = super::quoting::awkward(&mut rng);
        let scope = scope(json!({"stdout": value}));
        assert_eq!(
            shaped("template --text \"<$s.stdout>{{.}}\"", json!([1]), &scope),
            json!([format!("<{value}>1")])
        );
        let stages = pipeline::parse(r#"openclaw.invoke --tool t --args-json '{"a": "\"$s.stdout"}'"#).unwrap();
        assert_eq!(
            stages[0].json_option("args-json", &scope),
            Ok(Some(json!({"a": format!("\"{value}")})))
        );
    }
}

#[test]
fn schemas_take_what_meets_them_and_refuse_keywords_they_cannot_check() {
    let form = json!({
        "type": "object", "required": ["pick"], "additionalProperties": false,
        "properties": {"pick": {"enum": ["a", 1]}, "list": {"type": "array", "maxItems": 2, "items": {"type": "integer", "minimum": 0}}},
    });
    assert_eq!(schema::check(&form), Ok(()));
    assert_eq!(schema::validate(&form, &json!({"pick": 1.0, "list": [0, 2]})), Ok(()));
    for (value, words) in [
        (json!({}), "required"),
        (json!({"pick": "b"}), "/pick"),
        (json!({"pick": "a", "list": [1, -1]}), "/list/1"),
        (json!({"pick": "a", "more": 1}), "/more is not allowed"),
    ] {
        super::assert_has(schema::validate(&form, &value).unwrap_err(), words);
    }
    super::assert_has(
        schema::check(&json!({"items": {"$ref": "#"}})).unwrap_err(),
        "\"$ref\" is not supported",
    );
}
