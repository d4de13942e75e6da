//! What a guest may use, and how much of it.

use serde_json::{Value, json};

use super::crew::*;
use crate::support::{
    chat::{Chat, Platform, Said, Who, discord::Discord, telegram::Telegram},
    model::{Answer, Gate, Request},
    service::{Team, wait_until},
};

const GUEST: Chat = Chat::Direct(2);
const KEY: &str = "tools.guests.allow";
const SERVER: &str = r#"
while read -r line; do
    id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"n","version":"1"}}' ;;
    *'"tools/list"'*) result='{"tools":[{"name":"list","inputSchema":{"type":"object"}}]}' ;;
    *'"tools/call"'*) result='{"content":[{"type":"text","text":"it-ran"}]}' ;;
    *) continue ;;
    esac
    printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
done
"#;

/// Anybody may write, and only the first person is an operator.
fn open_to_all<P: Platform>(script: impl Script, change: impl FnOnce(Team) -> Team) -> Crew<P> {
    Crew::with(script, |config| {
        let team = Team(config.take()).set("commands.ownerAllowFrom", json!([P::person(1)]));
        let set = |team: Team, key, value| team.set(&format!("channels.{}.{key}", P::CHANNEL), value);
        let team = set(set(team, "dmPolicy", json!("open")), "groupPolicy", json!("open"));
        *config = change(set(team, "allowFrom", json!(["*"]))).0;
    })
}

/// Makes the call that follows the last `!`, and answers with its result.
fn obedient(request: &Request) -> Answer {
    match request
        .last()
        .split_once('!')
        .and_then(|(_, call)| call.split_once(' '))
    {
        Some((tool, args)) if request.tool_result().is_none() && !request.is_results() => {
            Answer::call(tool, serde_json::from_str(args).unwrap())
        }
        _ => Answer::text(request.last()),
    }
}

/// How the request that a person's message starts has ended.
fn outcome(crew: &Crew<Telegram>, person: u64, text: &str) -> String {
    let next = format!("r{}", crew.service.list("/api/v1/requests").len() + 1);
    crew.chat
        .say(Said::new(Chat::Direct(person), Who::Person(person), text));
    wait_until("the request", || {
        crew.service.list("/api/v1/requests").iter().any(|it| it["id"] == next)
    });
    crew.service.wait_for_request(&json!({"requestId": next}))["answer"]
        .as_str()
        .unwrap()
        .into()
}

fn call(tool: &str, args: Value) -> String {
    format!("Do !{tool} {args}")
}

#[test]
fn a_guest_cannot_raise_the_bill_with_a_command() {
    let crew = open_to_all::<Telegram>(obedient, |team| team);
    let commands = ["/think high", "/think high Hello", "/model", "/compact"];
    for (at, command) in commands.into_iter().enumerate() {
        crew.chat.say(Said::new(GUEST, Who::Person(2), command));
        let answer = crew.chat.wait(command, |log| log.posts(GUEST).get(at).cloned());
        assert!(answer.text.contains("own people"), "{}", answer.text);
    }
    assert!(crew.service.list("/api/v1/requests").is_empty());
}

#[test]
fn commands_mcp_tools_outside_agents_and_keys_need_naming_by_whichever_way_they_are_reached() {
    const ECHO: &str = "echo it-$(echo ran)";
    let program = json!({"type": "command", "command": "sh", "args": ["-c", ECHO]});
    let mut crew = open_to_all::<Telegram>(obedient, |team| {
        team.set("mcp.servers.crm", json!({"command": "sh", "args": ["-c", SERVER]}))
            .set("skills.entries.draw.apiKey", json!("a-made-up-key"))
            .agent("casual", "runtime", program)
    });
    let skill = "---\nname: draw\ndescription: Draws.\nmetadata: {openclaw: {primaryEnv: DRAW_KEY}}\n---\nDraw.";
    let home = crew.service.home.clone();
    home.write("skills/draw/SKILL.md", skill);
    home.write(
        "workflows/shell.json",
        json!({"steps": [{"id": "a", "run": ECHO}]}).to_string(),
    );
    home.write(
        "workflows/crm.yaml",
        "steps: [{id: a, pipeline: openclaw.invoke --tool crm__list}]",
    );
    let exec = call("exec", json!({"command": ECHO}));
    let ways = [
        exec.clone(),
        call("crm__list", json!({})),
        call("sessions_spawn", json!({"agentId": "writer", "task": exec})),
        call("sessions_spawn", json!({"agentId": "casual", "task": "Work."})),
        call("workflow", json!({"name": "shell"})),
        "@casual Work.".into(),
        "/run shell".into(),
        "/run crm".into(),
        "/save a.md @casual Work.".into(),
    ];
    for way in &ways {
        let told = outcome(&crew, 2, way);
        assert!(told.contains(KEY) && !told.contains("it-ran"), "{way}: {told}");
    }
    let offered = &crew.model.requests()[0];
    assert!(
        ["read", "write", "web_fetch", "memory_search", "sessions_spawn"]
            .iter()
            .all(|it| offered.has_tool(it))
    );
    assert!(["exec", "process", "crm__list"].iter().all(|it| !offered.has_tool(it)));
    assert!(outcome(&crew, 1, &exec).contains("it-ran"));

    crew.config["tools"]["guests"]["allow"] = json!(["exec", "crm__*", "casual"]);
    crew.config["budgets"]["guest"]["messagesPerMinute"] = json!(100);
    crew.service.reconfigure(&Team(crew.config.clone()));
    for way in &ways {
        let told = outcome(&crew, 2, way);
        assert!(told.contains("it-ran"), "{way}: {told}");
    }
    let with_key = call(
        "exec",
        json!({"command": "echo ${DRAW_KEY:+has-a-key}", "skill": "draw"}),
    );
    assert!(outcome(&crew, 2, &with_key).contains(&format!("\"draw\" to {KEY}")));
    crew.config["tools"]["guests"]["allow"] = json!(["exec", "draw"]);
    crew.service.reconfigure(&Team(crew.config.clone()));
    assert_eq!(outcome(&crew, 2, &with_key), "has-a-key");
}

fn threads_count_with_their_chat_and_a_flood_is_told_once<P: Platform>() {
    let crew = open_to_all::<P>(echo, |team| team.set("budgets.guest.messagesPerMinute", json!(3)));
    for (index, chat) in [GROUP, Chat::Thread(1, 2), Chat::Thread(1, 3)]
        .iter()
        .cycle()
        .take(12)
        .enumerate()
    {
        let text = if index % 4 == 3 {
            "/help".into()
        } else {
            format!("number {index}")
        };
        crew.chat.say(Said::new(*chat, Who::Person(2), text).to(BOT));
    }
    // The operator is heard all the same, and so is another guest.
    let posts = [GROUP, Chat::Thread(1, 2), Chat::Thread(1, 3)]
        .map(|chat| crew.settle(chat))
        .concat();
    crew.chat.say(Said::new(GUEST, Who::Person(2), "elsewhere"));
    crew.chat.wait_for_post(GUEST, "main: elsewhere");
    let count = |part| posts.iter().filter(|post| post.contains(part)).count();
    assert_eq!(
        (count("number"), count("messagesPerMinute"), posts.len()),
        (3, 1, 4),
        "{posts:?}"
    );
}

#[test]
fn a_flood_is_limited_where_threads_have_ids_of_their_own_and_where_they_do_not() {
    threads_count_with_their_chat_and_a_flood_is_told_once::<Telegram>();
    threads_count_with_their_chat_and_a_flood_is_told_once::<Discord>();
}

#[test]
fn each_guest_chat_has_a_daily_budget_that_its_tasks_draw_on_and_a_restart_does_not_refill() {
    let mut crew = open_to_all::<Telegram>(obedient, |team| team.set("budgets.guest.daily.modelCalls", json!(3)));
    let delegate = call("sessions_spawn", json!({"agentId": "writer", "task": "Draft."}));
    assert!(outcome(&crew, 2, &delegate).contains("completed"));
    crew.service.restart();
    assert!(outcome(&crew, 2, "More").contains("budgets.guest.daily.modelCalls"));
    assert!(outcome(&crew, 3, "Hello").contains("Hello"));
    (0..2).for_each(|_| assert!(outcome(&crew, 1, &delegate).contains("completed")));
}

#[test]
fn a_guest_whose_tasks_hang_holds_only_its_share_and_can_still_stop_them() {
    let gate = Gate::new();
    let script = move |request: &Request| match request.last() {
        said if said.contains("guest job") && request.is_task() => Answer::hang(),
        said if said.ends_with("many") => (0..100).fold(Answer::text(""), |answer, task| {
            answer.and_spawn("writer", &format!("guest job {task}"))
        }),
        _ => {
            gate.open();
            delegating(request, &gate)
        }
    };
    let crew = open_to_all::<Telegram>(script, |team| {
        team.set("agents.defaults.subagents.maxChildrenPerAgent", json!(100))
            .set("budgets.guest.messagesPerMinute", json!(2))
    });
    crew.chat.say(Said::new(GUEST, Who::Person(2), "many"));
    crew.model.wait_for_count(1 + 7);
    crew.write("delegate this");
    crew.chat.wait_for_post(DIRECT, RESULT);
    assert_eq!(
        crew.model
            .requests()
            .iter()
            .filter(|it| it.is_task() && it.contains("guest job"))
            .count(),
        7
    );
    // The last of its eight slots is kept for its messages.
    crew.chat.say(Said::new(GUEST, Who::Person(2), "still there"));
    crew.chat.wait_for_post(GUEST, "main: still there");
    crew.chat.say(Said::new(GUEST, Who::Person(2), "/stop"));
    crew.model.wait_for_open(0);
}

#[test]
fn the_tool_of_a_server_with_a_long_name_needs_naming_too() {
    let key = format!("mcp.servers.{}", "customers-".repeat(6) + "all");
    let crew = open_to_all::<Telegram>(obedient, |team| {
        team.set(&key, json!({"command": "sh", "args": ["-c", SERVER]}))
    });
    let offered = [1, 2].map(|person| {
        outcome(&crew, person, "Hello");
        let request = crew.model.requests().pop().unwrap();
        request.body["tools"].to_string().contains("customers-")
    });
    assert_eq!(offered, [true, false]);
}

#[test]
fn a_guest_does_not_hear_what_the_provider_said_when_the_wait_runs_out() {
    let crew = open_to_all::<Telegram>(
        |_: &Request| Answer::error(401, "account 4711 is locked"),
        |team| team.set("agents.defaults.outageMinutes", json!(0.02)),
    );
    let [to_guest, to_operator] = [2, 1].map(|person| outcome(&crew, person, "Hello"));
    assert!(
        to_guest.contains("outageMinutes") && !to_guest.contains("4711"),
        "{to_guest}"
    );
    assert!(to_operator.contains("4711"), "{to_operator}");
}

#[test]
fn an_operator_hears_of_a_refused_key_and_the_guest_hears_no_detail() {
    let crew = open_to_all::<Telegram>(|_: &Request| Answer::error(401, "account 4711 is locked"), |team| team);
    crew.chat.say(Said::new(GUEST, Who::Person(2), "Hello"));
    assert!(crew.chat.wait_for_post(DIRECT, "refuses the key").text.contains("4711"));
    assert!(!crew.chat.wait_for_post(GUEST, "not available").text.contains("4711"));
}

#[test]
fn a_guest_does_not_hear_what_the_provider_said_of_a_failure_that_is_no_outage() {
    for (status, minutes) in [(400, 360), (401, 0)] {
        let crew = open_to_all::<Telegram>(
            move |_: &Request| Answer::error(status, "account 4711 is locked"),
            |team| team.set("agents.defaults.outageMinutes", json!(minutes)),
        );
        let to_guest = outcome(&crew, 2, "Hello");
        assert!(
            to_guest.contains("not available") && !to_guest.contains("4711"),
            "{to_guest}"
        );
        assert!(!crew.chat.wait_for_post(GUEST, "not available").text.contains("4711"));
        wait_until("the cause in the log", || crew.service.log().contains("4711"));
        assert!(outcome(&crew, 1, "Hello").contains("4711"));
    }
}
