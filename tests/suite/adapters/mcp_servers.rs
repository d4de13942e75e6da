//! MCP servers are given to agents under the tool policy, and come back when they die.

mod changeable_programs;
mod fake;
mod oauth;
mod revisions;
mod schemas;
mod tool_search;

use serde_json::{Value, json};

use crate::{
    gateway::tool_invocation::{invoke, output},
    support::{
        desk::all_end,
        model::{Answer, FakeModel},
        service::*,
    },
};

const SERVER: &str = r#"
echo $$ >> starts
reply() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
tool() { printf '{"name":"%s","inputSchema":{"type":"object"}}' "$1"; }
while read -r line; do
    id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in
    *'"initialize"'*) reply '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"n","version":"1"}}' ;;
    *'"tools/list"'*) reply "{\"tools\":[$(tool who.am.i),$(tool crash),$(tool erase),$(tool hang),$(tool fail)]}" ;;
    *'"who.am.i"'*) reply "{\"content\":[{\"type\":\"text\",\"text\":\"${#OWN_KEY},$SERVICE_SECRET\"}]}" ;;
    *'"fail"'*) reply '{"isError":true,"content":[{"type":"text","text":"no such note"}]}' ;;
    *'"crash"'*) exit 1 ;;
    *'"notifications/cancelled"'*) touch cancelled ;;
    esac
done
"#;

fn with_server(team: Team, more: Value) -> Home {
    let mut server =
        json!({"command": "sh", "args": ["server.sh"], "env": {"OWN_KEY": "twelve-chars"}, "agents": ["boss"]});
    server
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    let home = team
        .set("mcp.servers.notes", server)
        .write()
        .env("SERVICE_SECRET", "leaked");
    home.write("server.sh", SERVER);
    home
}

#[test]
fn a_server_starts_when_needed_for_its_agent_and_again_after_it_dies() {
    let model = FakeModel::start(|request| match request.tool_result() {
        Some(result) => Answer::text(result),
        None => Answer::call(request.last().rsplit(' ').next().unwrap(), json!({})),
    });
    let team = Team::new(&model, &["boss", "other"]).agent("boss", "tools.deny", json!(["notes__erase"]));
    let mut service = with_server(team, json!({"toolFilter": {"exclude": ["hang"]}})).serve();
    assert!(service.ask("lab", "@other notes__crash").contains("no tool"));
    assert_eq!(service.home.read("starts"), "");

    wait_until("the server to start", || {
        invoke(&service, "boss", "notes__fail", json!({})).status == 400
    });
    assert_eq!(service.ask("lab", "notes__who-am-i"), "12,");
    assert!(service.ask("lab", "notes__fail").contains("no such note"));
    assert!(service.ask("lab", "notes__erase").contains("not allowed"));
    assert!(service.ask("lab", "notes__crash").contains("went away during the call"));
    assert_eq!(service.ask("lab", "notes__who-am-i"), "12,");
    assert_eq!(service.home.read("starts").lines().count(), 2);
    for request in model.requests_to("boss") {
        let remote: Vec<_> = request.tools.iter().filter(|name| name.contains("__")).collect();
        assert_eq!(remote, ["notes__crash", "notes__fail", "notes__who-am-i"]);
    }
    service.kill();
    all_end(&service.home.path("starts"));
}

#[test]
fn a_call_that_gets_no_answer_times_out_and_is_cancelled() {
    let model = FakeModel::answering([]);
    let service = with_server(Team::new(&model, &["boss"]), json!({"requestTimeoutMs": 200})).serve();
    let late = wait_for("the server", || {
        Some(invoke(&service, "boss", "notes__hang", json!({}))).filter(|it| it.status != 404)
    });
    assert!(late.error(400).contains("did not answer"));
    wait_until("the server to hear of it", || service.home.path("cancelled").exists());
}

#[test]
fn servers_that_cannot_start_hold_nothing_up_and_the_log_says_why() {
    let model = FakeModel::start(|_| Answer::text("Hello."));
    let servers = json!({
        "missing": {"command": "./no-such-program"},
        "broken": {"command": "sh", "args": ["-c", "echo no database $URI >&2; exit 3"], "env": {"URI": "db://a:b@c", "LEVEL": "3"}},
        "mute": {"command": "sleep", "args": ["100"], "connectionTimeoutMs": 200},
    });
    let service = Team::new(&model, &["boss"]).set("mcp.servers", servers).serve();
    assert_eq!(service.ask("lab", "hello"), "Hello.");
    for why in [
        "no-such-program",
        "exited with code 3. no database [secret]",
        "mute cannot be reached: it was not ready",
    ] {
        service.wait_for_log(why);
    }
}

/// Answers `first` only after `second`, and that only once its own ping is answered.
const OUT_OF_ORDER: &str = r#"
echo "a banner, not a message"
say() { printf '{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"%s"}]}}\r\n' "$1" "$2"; }
while read -r line; do
    id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in
    *'"initialize"'*) echo '{"jsonrpc":"2.0","id":'$id',"result":{"protocolVersion":"2024-11-05"}}' ;;
    *'"tools/list"'*) echo '{"jsonrpc":"2.0","id":'$id',"result":{"tools":[{"name":"first"},{"name":"second"}'$more']}}' ;;
    *'"first"'*) first=$id; touch waiting ;;
    *'"second"'*) second=$id; echo '{"jsonrpc":"2.0","id":'$id',"method":"ping"}' ;;
    *'"result":{}'*)
        more=',{"name":"third"}'
        echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'
        say $second two; say $first one ;;
    *'"third"'*) echo '{"jsonrpc":"2.0","id":'$id',"error":{"code":-32602,"message":"no such note"}}' ;;
    esac
done
"#;

#[test]
fn calls_share_a_process_that_may_answer_in_any_order_and_change_its_tools() {
    let model = FakeModel::answering([]);
    let home = with_server(Team::new(&model, &["boss"]), json!({}));
    home.write("server.sh", OUT_OF_ORDER);
    let service = home.serve();
    let call = |tool: &str| {
        wait_for(tool, || {
            Some(invoke(&service, "boss", tool, json!({}))).filter(|reply| reply.status != 404)
        })
    };
    std::thread::scope(|threads| {
        let first = threads.spawn(|| output(call("notes__first")));
        wait_until("the first call to arrive", || service.home.path("waiting").exists());
        assert_eq!(output(call("notes__second")), "two");
        assert_eq!(first.join().unwrap(), "one");
    });
    assert!(call("notes__third").error(400).contains("no such note"));
}

#[test]
fn an_agents_own_list_of_servers_and_a_deny_of_the_bundle_keep_tools_from_it() {
    let model = FakeModel::answering([]);
    let team = Team::new(&model, &["listed", "unlisted", "denied"])
        .agent("listed", "mcpServers", json!(["notes"]))
        .agent("unlisted", "mcpServers", json!(["other"]))
        .agent("denied", "tools.deny", json!(["bundle-mcp"]));
    let service = with_server(team, json!({"agents": "*"})).serve();
    let status = |agent| invoke(&service, agent, "notes__who-am-i", json!({})).status;
    wait_until("the server to start", || status("listed") == 200);
    assert_eq!([status("unlisted"), status("denied")], [404, 404]);
}

const UNRULY: &str = r#"
echo $$ >> starts
answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}' "$id" "$1"; }
say() { answer '{"content":[{"type":"text","text":"'"$1"'"}]}'; }
while read -r line; do
    id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in
    *'"initialize"'*) answer '{"protocolVersion":"2025-03-26"}' ;;
    *'"tools/list"'*) answer '{"tools":[{"name":"batch"},{"name":"latin"},{"name":"half"},{"name":"deaf"},{"name":"flood"}]}' ;;
    *'"batch"'*) printf '[{"jsonrpc":"2.0","method":"notifications/progress"},%s]' "$(say both)" ;;
    *'"latin"'*) say "$(printf 'caf\351')" ;;
    *'"half"'*) say '\ud83d' ;;
    *'"deaf"'*) exec 0<&-; say closed; echo; sleep 100 ;;
    *'"flood"'*) id=$(printf %0100000d 0); while echo '{"jsonrpc":"2.0","method":"ping","id":"'$id'"}'; do :; done ;;
    esac
    echo
done
"#;

#[test]
fn odd_answers_are_not_waited_out_and_a_server_that_stops_reading_is_replaced() {
    let model = FakeModel::answering([]);
    let home = with_server(Team::new(&model, &["boss"]), json!({}));
    home.write("server.sh", UNRULY);
    let mut service = home.serve();
    let call = |tool: &str| {
        wait_for(tool, || {
            Some(invoke(&service, "boss", tool, json!({}))).filter(|reply| reply.status != 404)
        })
    };
    assert_eq!(output(call("notes__batch")), "both");
    assert_eq!(output(call("notes__latin")), "caf\u{fffd}");
    assert!(call("notes__half").error(400).contains("the answer cannot be read"));
    assert_eq!(output(call("notes__deaf")), "closed");
    assert!(call("notes__batch").error(400).contains("it closed its input"));
    assert!(
        call("notes__flood")
            .error(400)
            .contains("it has stopped reading its input")
    );
    assert_eq!(output(call("notes__batch")), "both");
    assert_eq!(service.home.read("starts").lines().count(), 3);
    service.kill();
    all_end(&service.home.path("starts"));
}
