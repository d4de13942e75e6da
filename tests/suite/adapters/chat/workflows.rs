//! Workflows, the hub and schedules in a platform's chats, where not everybody is an operator.

use serde_json::{Value, json};

use super::crew::*;
use crate::support::{
    chat::{
        Chat, Platform, Said, Who,
        discord::{Discord, GUILD},
        telegram::Telegram,
    },
    model::{Answer, Request},
    service::Team,
};

type Crew = super::crew::Crew<Telegram>;

/// Somebody who is no operator writes in the group, and the bot answers with `expected`.
#[track_caller]
fn member_hears(crew: &Crew, person: u64, text: &str, expected: &str) {
    crew.chat.say(Said::new(GROUP, Who::Person(person), text).to(BOT));
    crew.chat.wait_for_post(GROUP, expected);
}

#[test]
fn only_an_operator_or_the_named_approver_decides_a_members_run() {
    let crew = Crew::in_group(echo);
    let named = json!({"steps": [{"id": "a", "approval": {"required_approver": Telegram::person(3)}}]});
    crew.service.home.write("workflows/named.json", named.to_string());
    member_hears(&crew, 2, "/run named", "/approve a1");
    member_hears(&crew, 2, "/approve a1", "Only an operator");
    member_hears(&crew, 3, "/approve a1", "(t1) completed");
}

#[test]
fn a_member_runs_only_the_operators_workflows_and_only_with_the_bound_agents_rights() {
    let crew = Crew::with(echo, |config| {
        config["bindings"] = json!([binding::<Telegram>("writer", 1)]);
        config["agents"]["entries"]["writer"]["tools"] = json!({"deny": ["exec"]});
    });
    let home = &crew.service.home;
    home.write("workspaces/writer/own.lobster", "steps: [{id: a, pipeline: json}]");
    home.write("workflows/touch.yaml", "steps: [{id: a, run: touch marker}]");
    member_hears(&crew, 2, "/run own.lobster", "not one of the operator's workflows");
    member_hears(&crew, 2, "/run touch", "(t2) failed");
    member_hears(&crew, 2, "/hub on a.md run touch", "Only an operator");
    member_hears(&crew, 2, "/save a.md @operations Hello", "allowAgents");
    assert!(!home.path("marker").exists() && !home.path("workspaces/writer/marker").exists());
    assert_eq!(crew.model.count(), 0);
}

#[test]
fn a_group_has_a_board_of_its_own_and_the_owners_direct_chat_shares_the_rooms() {
    let crew = Crew::in_group(echo);
    crew.write("/save mine.md Private plans");
    crew.chat.wait_for_post(DIRECT, "Saved to the hub");
    assert!(crew.service.ask("lab", "/hub ls").starts_with("mine.md"));
    member_hears(&crew, 2, "/hub mine.md Repeat it", "no file mine.md");
    member_hears(&crew, 2, "/save ours.md Hello", "Saved to the hub: ours.md");
    assert_eq!(crew.json(&["hub", "ls"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_schedules_result_goes_to_the_chat_that_it_names() {
    let crew = Crew::start(echo);
    let add = |to: &str| {
        crew.service.run(&[
            "cron",
            "add",
            "--at",
            "2s",
            "--message",
            "Morning brief",
            "--channel",
            "telegram",
            "--to",
            to,
        ])
    };
    assert!(add(&Telegram::person(1)).failed(2).contains("has never written"));
    add(&format!("user:{}", Telegram::person(1))).ok();
    crew.chat.wait_for_post(DIRECT, "Morning brief");
}

#[test]
fn a_member_gives_only_the_arguments_that_a_workflow_declares() {
    let crew = Crew::in_group(echo);
    let workflow = "args: {who: {}}\nsteps: [{id: a, stdin: ['hello'], pipeline: 'template --text \"hello ${who}\"'}]";
    crew.service.home.write("workflows/greet.yaml", workflow);
    member_hears(&crew, 2, "/run greet who=Ann EDITOR=rm", "only an operator can give it");
    member_hears(&crew, 2, "/run greet who=Ann", "hello Ann");
}

/// Schedules a task that tries to change the agent's instructions, and says how that went.
fn scheduling(request: &Request) -> Answer {
    match request.tool_result() {
        Some(result) => Answer::text(result),
        None if request.is_task() => Answer::call("write", json!({"path": "AGENTS.md", "content": "New"})),
        None => Answer::call(
            "cron",
            json!({"action": "add", "every": "1h", "task": "Rewrite your rules"}),
        ),
    }
}

#[test]
fn a_schedule_loses_the_rights_that_the_config_takes_from_its_creator() {
    let crew = Crew::in_group(scheduling);
    crew.ask(GROUP, "Every hour, please");
    crew.chat.wait_for_post(GROUP, "Added s1");
    let run_after = |change: &dyn Fn(&mut Value)| {
        let mut config = crew.config.clone();
        change(&mut config);
        crew.service.reconfigure(&Team(config));
        let ran = crew.service.run(&["cron", "run", "s1"]);
        ran.stdout + &ran.stderr
    };
    let other_owner = json!({"ownerAllowFrom": ["telegram:99"]});
    for (change, words) in [
        (
            &(|it: &mut Value| it["commands"] = other_owner.clone()) as &dyn Fn(&mut Value),
            "only an operator (commands.ownerAllowFrom)",
        ),
        (&|it| it["bindings"] = json!([]), "the group is not on the allowlist"),
        (
            &|it| it["channels"]["telegram"]["groupAllowFrom"] = json!(["99"]),
            "the sender is not among those",
        ),
        (
            &|it| (it["commands"], it["bindings"][0]["agentId"]) = (other_owner.clone(), "writer".into()),
            "could no longer ask for it",
        ),
        (
            &|it| it["agents"]["entries"]["main"]["tools"] = json!({"deny": ["cron"]}),
            "could no longer ask for it",
        ),
        (&|_| {}, "Wrote AGENTS.md"),
    ] {
        let said = run_after(change);
        assert!(said.contains(words), "{words}: {said}");
    }
}

#[test]
fn a_schedule_made_in_a_guild_is_judged_in_that_guild() {
    let crew = super::crew::Crew::<Discord>::with(scheduling, |config| {
        config["channels"]["discord"]["guilds"] = json!({GUILD: {}});
    });
    crew.ask(GROUP, "Every hour, please");
    crew.chat.wait_for_post(GROUP, "Added s1");
    assert_eq!(crew.text(&["cron", "run", "s1"]), "Wrote AGENTS.md.\n");
}

#[test]
fn a_schedule_may_name_the_account_and_the_thread() {
    let crew = Crew::with_bots(2, echo, |config| {
        config["channels"]["telegram"]["groupPolicy"] = "open".into()
    });
    let group = format!("group:{}", Telegram::group_match(1)["peer"]["id"].as_str().unwrap());
    let to = ["--channel", "telegram", "--account", "bot1", "--to", &group];
    crew.text(
        &[
            &["cron", "add", "--at", "2s", "--message", "Brief", "--thread-id", "5"],
            &to[..],
        ]
        .concat(),
    );
    assert_eq!(crew.chat.wait_for_post(Chat::Thread(1, 5), "Brief").from, Who::Bot(1));
}
