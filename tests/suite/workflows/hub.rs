//! The hub.

use clawcrew::{
    config,
    domain::{Access, Address, AgentId, Origin, PeerKind, Reach, Sender},
    hub::{Board, HubCommand},
};
use serde_json::json;

use super::*;

const TEAM: [&str; 4] = ["main", "claude", "deepseek", "ps"];

fn files(service: &Service) -> Vec<String> {
    let mut names = Vec::from_iter(
        service.get("/api/v1/hub")[0]["files"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].as_str().unwrap().to_string()),
    );
    names.sort();
    names
}

#[test]
fn a_word_reaches_another_agent_only_when_it_is_saved_and_shared() {
    let model = FakeModel::start(|request| {
        Answer::text(if request.system.contains("zorblax") {
            "The word is zorblax."
        } else {
            "Noted."
        })
    });
    let home = Team::new(&model, &TEAM).write();
    home.write("workspaces/claude/MEMORY.md", "The word is zorblax.");
    let service = home.serve();
    service.ask("lab", "@deepseek ordinary talk");
    assert_eq!(
        service.ask("lab", "/save 第一轮.md @claude Tell the word"),
        "The word is zorblax."
    );
    let saved = home.read("hub/shared/第一轮.md");
    assert!(
        saved.starts_with("---\nagent: claude\ntimestamp: 2") && saved.ends_with("---\n\nThe word is zorblax.\n"),
        "{saved}"
    );
    service.ask("lab", "@deepseek What is the word?");
    service.ask("lab", "@deepseek /hub 第一轮.md Rebut it");
    service.ask("lab", "/save second @deepseek Go on");
    service.ask("lab", "@deepseek And now?");
    let asked = model.requests_to("deepseek");
    assert_eq!(
        Vec::from_iter(asked.iter().map(|it| it.contains("zorblax"))),
        [false, false, true, true, false]
    );
    assert_eq!(
        Vec::from_iter(asked.iter().map(|it| it.contains("ordinary talk"))),
        [true, true, false, false, true]
    );
    let replies = service.messages("lab").into_iter().filter(|it| it["kind"] == "reply");
    assert_eq!(
        Vec::from_iter(replies.map(|it| it["sender"].clone()))[1..3],
        ["claude", "deepseek"]
    );
}

#[test]
fn files_are_versioned_cleared_restored_and_edited_by_hand() {
    let model = numbered();
    let service = Team::new(&model, &TEAM).serve();
    service.ask("lab", "/save a.md One");
    service.ask("other", "/save a.md Two");
    assert_eq!(
        service.get("/api/v1/hub/shared/a.md")["versions"],
        json!([".versions/a.md/1.md"])
    );
    assert_has(service.home.read("hub/shared/.versions/a.md/1.md"), "main says 1");
    service
        .home
        .write("hub/shared/mine.md", "\u{feff}---\r\nagent: ann\r\n---\r\nby hand\r\n");
    assert_has(service.ask("lab", "/hub ls"), "bytes, by ann)");
    service.ask("lab", "/hub @ps review everything");
    let all = model.requests_to("ps")[0].last().to_string();
    assert!(
        all.contains("main says 2") && all.contains("--- mine.md ---\n---\nagent: ann\n---\nby hand\n"),
        "{all}"
    );
    assert_has(service.ask("lab", "/hub clear"), "Files cleared: 2");
    assert_eq!(service.run(&["hub", "ls"]).ok(), "The hub is empty.\n");
    service.run(&["hub", "restore"]).ok();
    assert_eq!(files(&service), ["a.md", "mine.md"]);
    assert_eq!(model.count(), 3);
}

#[test]
fn what_cannot_be_done_is_a_clear_message_and_costs_no_call() {
    let model = numbered();
    let service = Team::new(&model, &TEAM).serve();
    assert_has(service.ask("lab", "/hub Sum up"), "the hub is empty");
    service
        .home
        .write("hub/shared/round1.md", "长".repeat(100_000))
        .write("private.md", "PRIVATE");
    std::os::unix::fs::symlink(service.home.path("private.md"), service.home.path("hub/shared/link.md")).unwrap();
    for (text, words) in [
        ("/hub round2.md Go", "no file round2.md: did you mean round1.md?"),
        ("/hub Go", "293 KB, and the limit is 256 KB"),
        ("/hub link.md Go", "no file link.md"),
        ("/save ../out.md Go", "cannot be a hub file's name"),
        ("/hub ../../private.md Go", "cannot be a hub file's name"),
        ("/save a.md @cluade Go", "did you mean \"claude\"?"),
        ("/save a.md", "Say what the agent should do"),
        ("/hub pipe claude -> gemini Go", "no agent \"gemini\""),
        ("/hub debate @claude @ps Go", "three agents"),
    ] {
        assert_has(service.ask("lab", text), words);
    }
    assert_eq!(model.count(), 0);
}

#[test]
fn a_read_sent_right_after_a_save_waits_for_it() {
    let gate = Gate::new();
    let model = FakeModel::answering([Answer::text("slow words").after(&gate), Answer::text("read")]);
    let service = Team::new(&model, &TEAM).serve();
    service.say("lab", "ann", "/save a.md @claude Write");
    service.say("lab", "ann", "/hub a.md @ps Read");
    model.wait_for_count(1);
    gate.open();
    assert_eq!(service.wait_for_replies("lab", 2), ["slow words", "read"]);
    assert!(model.requests()[1].contains("slow words"));
}

#[test]
fn a_pipe_hands_each_stage_to_the_next_and_saves_all() {
    let model = numbered();
    let service = Team::new(&model, &TEAM).serve();
    assert_eq!(
        service.ask("lab", "/hub pipe claude → deepseek->ps Write about $HOME and ${prompt}"),
        "ps says 3"
    );
    assert_eq!(
        files(&service),
        ["pipe-t1-1-claude.md", "pipe-t1-2-deepseek.md", "pipe-t1-3-ps.md"]
    );
    let last = model.requests_to("ps")[0].last().to_string();
    assert!(
        last.contains("deepseek says 2")
            && !last.contains("claude says")
            && last.ends_with("about $HOME and ${prompt}"),
        "{last}"
    );
}

#[test]
fn a_debate_runs_its_rounds_and_the_judge_reads_them_all() {
    let model = numbered();
    let service = Team::new(&model, &TEAM).serve();
    service.ask(
        "lab",
        "/hub debate @claude @deepseek:安全专家 @ps AI代理是否会替代人类决策",
    );
    let replies = [
        "claude says 1",
        "deepseek says 2",
        "claude says 3",
        "deepseek says 4",
        "ps says 5",
    ];
    assert_eq!(service.texts("lab", "reply"), replies);
    assert!(
        replies[..4]
            .iter()
            .all(|said| model.requests_to("ps")[0].contains(said))
    );
    assert_has(
        service.home.read("hub/shared/debate-t1-2-against.md"),
        "round: 2\nrole: 安全专家\n",
    );
    assert_has(service.home.read("hub/shared/debate-t1-verdict.md"), "role: judge");
}

#[test]
fn reviewers_do_not_see_each_other_and_a_relay_sees_all_before_it() {
    let model = numbered();
    let service = Team::new(&model, &TEAM).serve();
    service.home.write("hub/shared/plan.md", "THE PLAN");
    assert_eq!(
        service.ask("lab", "/hub review @claude:design @ps:cost plan.md Is it sound?"),
        "main says 3"
    );
    let asked = model.requests();
    assert!(
        asked[..2]
            .iter()
            .all(|it| it.contains("THE PLAN") && it.contains("Your role") && !it.contains(" says "))
    );
    assert!(asked[2].contains("claude says") && asked[2].contains("ps says"));
    assert_eq!(service.ask("lab", "/hub relay claude ps rounds=2 A story"), "ps says 7");
    assert!(
        ["says 4", "says 5", "says 6"]
            .iter()
            .all(|said| model.requests()[6].contains(said))
    );
}

#[test]
fn a_saved_file_starts_the_next_agent_or_workflow_under_the_hop_limit() {
    let model = numbered();
    let service = Team::new(&model, &TEAM).set("budgets.request.hops", json!(4)).serve();
    service.home.write(
        "workflows/count.yaml",
        "steps: [{id: a, run: 'echo ${file}: $(grep -c says)', stdin: '${content}'}]",
    );
    service.ask("lab", "/hub on report.md run count");
    service.ask("lab", "/save report.md Write");
    service.wait_for_notice("lab", "which completed.\nreport.md: 1");

    service.ask("lab", "/hub on ping.md @ps save=pong.md Answer");
    service.ask("lab", "/hub on pong.md @claude save=ping.md Answer");
    assert_eq!(service.ask("lab", "/save ping.md @claude Begin"), "ps says 5");
    service.wait_for_notice("lab", "Stopped after pong.md: budgets.request.hops");
    service.ask("lab", "/hub off ping.md");
    assert_eq!(service.ask("lab", "/save ping.md @claude Begin"), "claude says 6");
}

#[test]
fn rooms_and_operators_share_a_board_and_every_other_chat_has_its_own() {
    let folder = Home::empty();
    let board = |address: Address, operator: bool| {
        let access = Access {
            operator,
            reach: Reach::Team,
        };
        Board::of(
            &config::Home::new(folder.root()),
            &Origin {
                address,
                message_id: None,
                sender: Sender::named("x"),
                access,
                rehearsal: false,
                unattended: false,
            },
        )
    };
    let chat = |kind, peer| Address::new("telegram", "default", kind, peer);
    assert_eq!(
        [
            board(Address::room("lab"), true).id,
            board(chat(PeerKind::Direct, "1"), true).id
        ],
        ["shared"; 2]
    );
    let others = [
        board(chat(PeerKind::Direct, "2"), false),
        board(chat(PeerKind::Direct, "../2"), false),
        board(chat(PeerKind::Group, "3"), true),
    ];
    for (index, board) in others.iter().enumerate() {
        let text = format!("{}{}", "abc".split_at(index).0, "汉字🦞".repeat(400));
        assert!(board.list().unwrap().is_empty() && board.id != "shared");
        board
            .save("笔记", &[("agent".into(), "a: \"b\"\n".into())], &text)
            .unwrap();
        assert_eq!(
            board.read("笔记.md").unwrap(),
            format!("---\nagent: \"a: \\\"b\\\"\\n\"\n---\n\n{text}\n")
        );
        assert_eq!(board.list().unwrap().len(), 1);
    }
}

#[test]
fn random_commands_never_name_a_file_outside_the_board() {
    let words = [
        "a.md",
        "../b.md",
        "/c.md",
        ".md",
        "@x",
        "@",
        "x",
        "x:角色",
        "->",
        "→",
        "pipe",
        "debate",
        "on",
        "run",
        "save=../d",
        "rounds=99",
        "/hub",
        "问",
    ];
    let resolve = |name: &str| {
        if name == "x" {
            Ok(AgentId::from("x"))
        } else {
            Err(clawcrew::notices::Notice::verbatim("unknown"))
        }
    };
    let (mut rng, mut parsed) = (fastrand::Rng::with_seed(7), 0);
    for _ in 0..5000 {
        let text: String = (0..rng.usize(..7))
            .map(|_| {
                format!(
                    "{}{}",
                    words[rng.usize(..words.len())],
                    [" ", " ", "\u{3000}", ""][rng.usize(..4)]
                )
            })
            .collect();
        for command in [
            HubCommand::parse_hub(&text, &resolve),
            HubCommand::parse_save(&text, &resolve),
        ] {
            if let Ok(HubCommand::Ask {
                files, save, prompt, ..
            }) = command
            {
                assert!(
                    files
                        .iter()
                        .chain(&save)
                        .all(|name| !name.contains('/') && !name.starts_with('.')),
                    "{text}"
                );
                assert!(text.trim_end().ends_with(&prompt), "{text}");
                parsed += 1;
            }
        }
    }
    assert!(parsed > 1000);
}

#[test]
fn a_comma_or_a_colon_after_a_files_name_does_not_share_every_file() {
    let resolve = |name: &str| Ok(AgentId::from(name));
    let ask = |files: &[&str], save: Option<&str>, prompt: &str| {
        let files = files.iter().map(|file| file.to_string()).collect();
        Ok(HubCommand::Ask {
            agent: None,
            files,
            save: save.map(String::from),
            prompt: prompt.into(),
        })
    };
    assert_eq!(
        HubCommand::parse_hub("a.md, b.md: compare", &resolve),
        ask(&["a.md", "b.md"], None, "compare")
    );
    assert_eq!(
        HubCommand::parse_hub("甲.md、乙.md，请比较", &resolve),
        ask(&["甲.md", "乙.md"], None, "请比较")
    );
    assert_eq!(
        HubCommand::parse_hub("a,b.md Well, go", &resolve),
        ask(&["a,b.md"], None, "Well, go")
    );
    assert_eq!(
        HubCommand::parse_save("甲.md：写诗", &resolve),
        ask(&[], Some("甲.md"), "写诗")
    );
}
