//! Values reach a shell as data, in any quoting.

use std::{path::Path, process::Command};

use clawcrew::workflow::lang::{reference::Scope, shell};
use serde_json::{Value, json};

use super::*;

const PIECES: [&str; 26] = [
    "'",
    "\"",
    "\\",
    "$",
    "`",
    "\n",
    " ",
    "  ",
    "*",
    ";",
    "&",
    "|",
    ")",
    "(",
    "#",
    "}",
    "{{.}}",
    "中",
    "🦞",
    "a",
    "$HOME",
    "$(echo ran)",
    "`echo ran`",
    "\nEOF\n",
    "${v}",
    "$s.stdout",
];

pub fn awkward(rng: &mut fastrand::Rng) -> String {
    (0..rng.usize(0..8))
        .map(|_| PIECES[rng.usize(..PIECES.len())])
        .collect()
}

fn scope(value: &str) -> Scope {
    Scope {
        args: json!({"v": value}).as_object().unwrap().clone().into(),
        ..Scope::default()
    }
}

fn printed(shell: &str, command: &str, value: &str) -> String {
    let script = shell::bind(command, &scope(value)).unwrap();
    let ran = Command::new(shell)
        .args(["-c", &script.text])
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .envs(script.vars)
        .output();
    String::from_utf8(ran.unwrap().stdout).unwrap()
}

fn shells() -> impl Iterator<Item = &'static str> {
    ["/bin/sh", "/bin/bash"]
        .into_iter()
        .filter(|shell| Path::new(shell).exists())
}

#[test]
fn any_text_arrives_unchanged_in_every_place() {
    // Each prints `<VALUE>`.
    let places = [
        "printf '<%s>' ${v}",
        r#"printf %s "<${v}>""#,
        "printf %s '<${v}>'",
        r#"printf %s "$(printf %s '<${v}>')""#,
        r#"printf %s "$(printf %s "$(printf %s \<${v}\>)")""#,
        r#"x=`printf %s "<${v}>"`; printf %s "$x""#,
        r#"printf %s "${UNSET:-<${v}>}""#,
        "# it's a comment with ${v}\nprintf %s \"<${v}>\"",
        "{ read -r _; x=$(cat); printf %s \"$x\"; } <<EOF\nit's \"first\"\n<${v}>\nEOF",
        "{ read -r y; x=$(cat); [ \"$y\" = '$HOME `x` \\' ] && printf %s \"$x\"; } <<-'EOF'\n\t$HOME `x` \\\n\t<${v}>\n\tEOF",
        r#"printf %s "$(case a in a) printf %s '<${v}>';; esac)""#,
    ];
    let (command, mut rng) = (places.join("\n"), fastrand::Rng::with_seed(3));
    for _ in 0..25 {
        let value = awkward(&mut rng);
        for shell in shells() {
            assert_eq!(
                printed(shell, &command, &value),
                format!("<{value}>").repeat(places.len()),
                "{shell} {value:?}"
            );
        }
    }
}

#[test]
fn a_value_in_args_json_stays_inside_its_string() {
    let command = r#"show() { printf '%s,' "${2-${1#*=}}"; }
show --args-json '{"a": "${v}"}'; show --args-json "{\"a\": \"${v}\"}"; show --args-json='{"a": "${v}"}'"#;
    let mut rng = fastrand::Rng::with_seed(4);
    for _ in 0..25 {
        let value = awkward(&mut rng);
        let list: Value = format!("[{}0]", printed("/bin/sh", command, &value)).parse().unwrap();
        assert_eq!(list, json!([{"a": value}, {"a": value}, {"a": value}, 0]));
    }
}

#[test]
fn arithmetic_takes_whole_numbers_and_nothing_else() {
    assert_eq!(
        printed("/bin/sh", "echo $(( (1 - ${v}) * 2 )) $${v}", "-08\n"),
        "18 $-08\n\n"
    );
    for command in [
        "echo $(( ${v} ))",
        "echo \"$(( 1 + (${v}) ))\"",
        "(( ${v} ))",
        "[[ \"${v}\" -gt 1 ]]",
        "echo ${x:${v}}",
        "cat <<E\n$(( ${v} ))\nE",
    ] {
        for value in ["1+1", "x", "", "1.5"] {
            assert_has(shell::bind(command, &scope(value)).unwrap_err(), "not a whole number");
        }
    }
    let workflow = "steps: [{id: a, run: echo two}, {id: b, run: 'echo $(( $a.stdout ))'}]";
    assert_has(
        failure(&bare_home(), workflow),
        "step \"b\" failed: $a.stdout is used in arithmetic",
    );
}

#[test]
fn random_scripts_never_panic_and_never_hold_the_value() {
    let mut rng = fastrand::Rng::with_seed(5);
    let parts = [
        "<<",
        "<<-'E'",
        "E",
        "$((",
        "))",
        "${",
        "$[",
        "[[ ",
        " -eq ",
        "case ",
        " in ",
        "--args-json ",
    ];
    for _ in 0..5000 {
        let part = |rng: &mut fastrand::Rng| {
            if rng.bool() {
                awkward(rng)
            } else {
                parts[rng.usize(..parts.len())].into()
            }
        };
        let command: String = (0..6).map(|_| part(&mut rng)).collect();
        if let Ok(script) = shell::bind(&command, &scope("MARKER")) {
            assert!(!script.text.contains("MARKER"), "{command}");
        }
    }
    assert_has(shell::bind(&"$(".repeat(100_000), &scope("")).unwrap_err(), "nested");
}

#[test]
fn quotes_a_dollar_and_a_newline_reach_a_printing_step_and_args_json() {
    let text = "it's \"$HOME\"\nand `date` \\ 中文";
    let model = numbered();
    let home = Team::new(&model, &["main", "dev"]).write();
    let workflow = r#"
steps:
  - {id: print, run: "printf %s '${text}'"}
  - id: alone
    run: >
      openclaw.invoke --tool sessions_spawn --args-json '{"agentId": "dev", "task": "<$print.stdout>"}'
  - id: scripted
    run: |
      openclaw.invoke --tool sessions_spawn --args-json "{\"agentId\": \"dev\", \"task\": \"<${text}>\"}" > answer.json
  - {id: again, run: 'printf %s "$print.stdout"'}
"#;
    home.write("flow.lobster", workflow);
    let ran = envelope(
        &home,
        &["run", "flow.lobster", "--args-json", &json!({"text": text}).to_string()],
    );
    assert_eq!(ran["output"], json!([text]), "{ran:#}");
    assert_eq!(
        model
            .requests()
            .iter()
            .filter(|request| request.last().contains(&format!("\n<{text}>")))
            .count(),
        2
    );
    assert_eq!(
        home.read("answer.json").parse::<Value>().unwrap()[0]["summary"],
        "dev says 2"
    );
}

#[test]
fn a_value_cannot_reach_the_arithmetic_of_bash_by_a_detour() {
    let detours = [
        "n=${v}; echo $((n + 1))",
        "let n=${v}",
        "a[${v}]=1",
        "declare -i n=${v}",
        "n=${v}; [[ $n -gt 1 ]]",
        "echo $(( $(echo ${v}) ))",
    ];
    let admits = |command, value| {
        let script = shell::bind(command, &scope(value)).unwrap();
        script
            .vars
            .iter()
            .all(|(name, value)| script.admit(name, value).is_ok())
    };
    for command in detours {
        for value in [
            "x[$(touch ran)]",
            "1+x[`touch ran`]",
            "x[y[0]$(touch ran)]",
            "x[\"]\"$(touch ran)]",
        ] {
            assert!(!admits(command, value), "{command} {value}");
        }
        assert!(
            admits(command, "7") && admits(command, "items[0] costs $5, see [`here`]"),
            "{command}"
        );
    }
    assert!(admits("[ -n ${v} ] && [[ -n ${v} ]] && echo ${v}", "x[$(touch ran)]"));
    let workflow = r#"
args: {v: {default: "x[$(touch ran)]"}}
steps: [{id: a, run: "echo $((LOBSTER_ARG_V))"}]
"#;
    assert_has(failure(&bare_home(), workflow), "its command does arithmetic");
}
