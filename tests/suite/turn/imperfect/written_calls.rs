//! Tool calls that are written as text.

use clawcrew::{
    adapters::model::{self, Message, Prompt, find_written_call},
    domain::{Flaw, ToolSpec},
};

use super::*;
use crate::support::model_apis::{APIS, model_at};

const CALLS: &[&str] = &[
    "<tool_call>\n{\"name\": \"write\", \"arguments\": {\"path\": \"a\"}}\n</tool_call>",
    "<tool_call>write\n<arg_key>path</arg_key><arg_value>a</arg_value></tool_call>",
    "<tool_call>\n<function=write>\n<parameter=path>a</parameter></function></tool_call>",
    "<function=write>{\"path\": \"a\"}</function>",
    "<function_calls>\n<invoke name=\"write\"><parameter name=\"path\">a</parameter></invoke>",
    "<minimax:tool_call><invoke name=\"write\"></invoke></minimax:tool_call>",
    "[TOOL_CALLS][{\"name\": \"write\", \"arguments\": {}}]",
    "[TOOL_CALLS]write[ARGS]{}",
    "<|python_tag|>{\"name\": \"write\", \"parameters\": {}}",
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>write",
    "<｜DSML｜function_calls>\n<｜DSML｜invoke name=\"write\">",
    "<｜DSML｜ calls>\n<｜DSML｜ invoke name=\"write\">",
    "<｜｜DSML｜｜tool_calls> <｜｜DSML｜｜invoke name=\"write\">",
    "<|open|>tools<|sep|><|open|>call tool=\"write\" index=\"1\"<|sep|>",
    "]<]minimax[>[<tool_call>\n]<]minimax[>[<invoke name=\"write\">",
    "<|START_ACTION|>[{\"tool_call_id\": \"0\", \"tool_name\": \"write\"}]<|END_ACTION|>",
    "<longcat_tool_call>{\"name\": \"write\"}</longcat_tool_call>",
    "<invoke name=\"write\"></invoke>",
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.write:0",
    "<|channel|>commentary to=functions.write <|constrain|>json<|message|>{}",
    "{\"name\": \"write\", \"parameters\": {\"path\": \"a\"}}",
    "[\n  {\"name\": \"write\", \"arguments\": {\"path\": \"a\"}}\n]",
    "{\"tool\": \"write\", \"args\": {\"path\": \"a\"}}",
    "```json\n{\n  \"name\": \"write\",\n  \"arguments\": {\"path\": \"a\"}\n}\n```",
    "```xml\n<tool_call>{\"name\": \"write\"}</tool_call>\n```",
    "```tool_code\nprint(write(path=\"a\"))\n```",
    "[write(path=\"a\")]",
    "<tool_response>\nWrote a.\n</tool_response>",
];

const ANSWERS: &[&str] = &[
    "Qwen wraps a call in a <tool_call> tag, and Mistral puts [TOOL_CALLS] before it.",
    "Results come back in a <tool_response> tag.",
    "Search the log for \"<tool_call>\" first.",
    "Qwen 把调用放在 <tool_call></tool_call> 里。",
    "It looks like `<tool_call>{\"name\": \"write\"}</tool_call>`.",
    "The format is this:\n```\n<tool_call>\n{\"name\": \"write\", \"arguments\": {}}\n</tool_call>\n```",
    "请求体如下：\n```json\n{\"name\": \"write\", \"arguments\": {\"path\": \"a\"}}\n```",
    "{\"name\": \"Ann\", \"arguments\": 3}",
    "{\"name\": \"write\", \"description\": \"Writes\", \"parameters\": {}}",
    "```python\nwrite(fd, data)\n```",
    "write (as they say) is cheap. 1 < 2, and [a link](b).\nwri",
    "```",
];

fn prompt() -> Prompt {
    let write = ToolSpec {
        name: "write".into(),
        description: String::new(),
        parameters: json!({"type": "object", "properties": {"path": {"type": "string"}}}),
    };
    Prompt {
        tools: [write].into(),
        messages: vec![Message::user("Go")],
        ..Prompt::default()
    }
}

#[tokio::test]
async fn no_form_of_call_is_streamed_and_every_answer_is() {
    for api in APIS {
        let server = saying(api, CALLS.iter().chain(ANSWERS).copied().map(says));
        let model = model_at(&server.url(), api, "m");
        for text in CALLS.iter().chain(ANSWERS) {
            let mut streamed = String::new();
            let reply = model::call(&model, &prompt(), &mut |text| streamed.push_str(text)).await;
            let expected = if CALLS.contains(text) {
                (Some(Flaw::CallAsText), "")
            } else {
                (None, *text)
            };
            assert_eq!((reply.unwrap().flaw, streamed.as_str()), expected, "{api:?} {text}");
        }
    }
}

#[test]
fn a_call_is_found_after_an_announcement_and_only_where_tools_are_offered() {
    for call in CALLS {
        for before in ["Let me check the file.\n", "我先看一下文件。\n\n"] {
            let found = find_written_call(&format!("{before}{call}"), &prompt().tools, false);
            assert_eq!(found, Some(before.len()), "{call}");
        }
        assert_eq!(find_written_call(call, &[], false), None);
    }
}

#[test]
fn any_mix_of_pieces_gives_a_place_in_the_text_or_none() {
    let mut random = fastrand::Rng::with_seed(7);
    let tools = prompt().tools;
    for _ in 0..2000 {
        let mut text = String::new();
        for _ in 0..4 {
            let piece = random.choice([CALLS, ANSWERS].concat()).unwrap();
            text.extend(piece.chars().skip(random.usize(..3)).take(random.usize(..60)));
            text.extend(random.choice(["\n", "`", " ", ""]));
        }
        let found = find_written_call(&text, &tools, random.bool());
        assert!(
            found.is_none_or(|at| text.is_char_boundary(at) && at < text.len()),
            "{text}"
        );
    }
}

#[test]
fn the_model_is_told_and_its_real_call_runs() {
    for api in APIS {
        let write = calls("write", json!({"path": "made.md", "content": "x"}));
        let server = saying(api, [says(CALLS[0]), write, says("Written.")]);
        let service = team_on(api, &server, &["a"]).serve();
        service.ask("lab", "Write.");
        assert_eq!(service.texts("lab", "reply"), ["Written."], "{api:?}");
        assert!(sent(&server, 1).contains("wrote a tool call as text"));
        assert!(!service.home.path("workspaces/a/a").exists());
    }
}

#[test]
fn a_task_that_keeps_writing_calls_fails_with_the_cause_and_without_the_markup() {
    let model = delegating(|_| Answer::text(CALLS[0]));
    let told = Team::new(&model, &["a", "b"]).serve().ask("lab", "Go");
    assert!(
        told.contains("t1 b: failed") && told.contains("--jinja") && !told.contains("<tool_call>"),
        "{told}"
    );
    assert_eq!(model.requests_to("b").len(), 3);
}

#[test]
fn the_text_of_a_call_that_the_server_did_read_is_not_passed_on() {
    let both = Answer::text(format!("It is 41.\n{}", CALLS[0])).and_call("read", json!({"path": "a"}));
    let model = FakeModel::answering([both, Answer::text("Done.")]);
    assert_eq!(Team::new(&model, &["a"]).serve().ask("lab", "Go"), "It is 41.\n\nDone.");
}
