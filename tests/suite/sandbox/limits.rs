//! What a command can reach, which commands may run, and that each of them ends.

use std::time::Duration;

use clawcrew::{
    domain::Reach,
    sandbox::{self, Command, Exit},
    workspace::Workspace,
};
use serde_json::{Value, json};

use crate::support::{
    desk::{Desk, all_end, origin},
    service::wait_until,
};

fn desk(ann: Value) -> Desk {
    let mut config = json!({"agents": {"list": [ann, {"id": "bob"}]}});
    config["agents"]["list"][0]["id"] = "ann".into();
    config["skills"] =
        json!({"entries": {"draw": {"apiKey": "draw-key-1234"}, "post": {"env": {"POST_KEY": "post-key-1234"}}}});
    Desk::new(&config)
}

/// What the script printed, if it succeeded.
async fn run(workspace: &Workspace, script: &str) -> Option<String> {
    let output = sandbox::clear(workspace, script, None)
        .unwrap()
        .command
        .run()
        .await
        .unwrap();
    output.exit.is_success().then(|| output.stdout.text())
}

#[tokio::test]
async fn a_command_reaches_its_workspace_and_its_grants_and_nothing_else() {
    let desk = desk(json!({"tools": {"exec": {"readPaths": ["data"], "writePaths": ["drop"]}}}));
    for path in ["workspaces/bob/MEMORY.md", "data/in.csv", "drop/old", "gateway.token"] {
        desk.put(path, "text");
    }
    let ann = desk.workspace("ann");
    if !sandbox::can_confine() {
        return assert!(sandbox::clear(&ann, "true", None).unwrap().ask.is_some());
    }
    let allowed = "mkdir a b && cp ../../data/in.csv a && mv a/in.csv b && cp b/in.csv ../../drop && t=$(mktemp) && \
                   cat b/in.csv > $t && cat $t > /dev/stdout 2> /dev/null";
    assert_eq!(run(&ann, allowed).await.as_deref(), Some("text"));
    let us = std::process::id();
    for script in [
        "cat ../bob/MEMORY.md",
        "ls ../bob",
        "ln -s ../bob/MEMORY.md soft && cat soft",
        "ln ../bob/MEMORY.md hard",
        "echo x > ../bob/MEMORY.md",
        "rm ../bob/MEMORY.md",
        "echo x > ../../data/in.csv",
        "cat ../../gateway.token",
        "cat ../../openclaw.json",
        &format!("cat /proc/{us}/environ"),
        &format!("cat /proc/{us}/cmdline"),
    ] {
        assert_eq!(run(&ann, script).await, None, "{script}");
    }
    let guest = desk.open("ann", &origin("guest", Reach::Guest));
    assert_eq!(
        run(&guest, &format!("cat {}/b/in.csv", ann.root().display())).await,
        None
    );
    let temp = run(&ann, "printf %s \"$TMPDIR\"").await.unwrap();
    assert!(temp.contains("clawcrew-") && !std::path::Path::new(&temp).exists());
}

#[tokio::test]
async fn a_grant_of_the_whole_home_still_hides_what_is_private() {
    let desk = desk(json!({"tools": {"exec": {"readPaths": ["."]}}}));
    for path in ["shared/a", "store/db", "workspaces/bob/a"] {
        desk.put(path, "text");
    }
    let ann = desk.workspace("ann");
    assert_eq!(run(&ann, "cat ../../shared/a").await.as_deref(), Some("text"));
    for path in ["store/db", "workspaces/bob/a", "openclaw.json"] {
        assert_eq!(
            run(&ann, &format!("cat ../../{path}")).await.is_none(),
            sandbox::can_confine(),
            "{path}"
        );
    }
}

#[tokio::test]
async fn a_link_in_the_workspace_does_not_widen_a_grant() {
    let exec = json!({
        "pathPrepend": ["workspaces/ann/bin"], "readPaths": ["workspaces/ann/in"], "writePaths": ["workspaces/ann/out"],
    });
    let desk = desk(json!({"tools": {"exec": exec}}));
    for path in ["store/db", "workspaces/bob/a", "workspaces/ann/bin/tool"] {
        desk.put(path, "text");
    }
    let ann = desk.workspace("ann");
    let elsewhere = Desk::new(&json!({}));
    elsewhere.put("lib/a", "text");
    desk.link("workspaces/ann/lib", elsewhere.path("lib"));
    run(&ann, "ln -s ../../store in && ln -s ../bob out").await.unwrap();
    assert_eq!(run(&ann, "cat bin/tool").await.as_deref(), Some("text"));
    for script in ["cat in/db", "cat lib/a", "echo x > out/a"] {
        assert_eq!(run(&ann, script).await.is_none(), sandbox::can_confine(), "{script}");
    }
}

#[test]
fn what_cannot_be_hidden_needs_approval() {
    let desk = desk(json!({"workspace": "workspaces"}));
    let asked = |agent| sandbox::clear(&desk.workspace(agent), "true", None).unwrap().ask;
    assert_eq!(asked("bob").is_none(), sandbox::can_confine());
    assert!(asked("ann").is_some_and(|why| why.to_string().contains("cannot hide bob") || !sandbox::can_confine()));
}

#[tokio::test]
async fn the_allowlist_admits_chains_of_allowed_programs_and_nothing_hidden_in_them() {
    let desk = desk(
        json!({"tools": {"exec": {"security": "allowlist", "ask": "off", "allowlist": ["echo", "printf", "tr"]}}}),
    );
    desk.put("workspaces/ann/echo", "");
    let ann = desk.workspace("ann");
    for (script, printed) in [
        ("echo a | tr a b && echo c; echo d\n\necho e", "b\nc\nd\ne\n"),
        (
            "echo 'a; touch marker $(x)' \"b | c\" d\\;e",
            "a; touch marker $(x) b | c d;e\n",
        ),
        ("echo 'it'\\''s' 中文", "it's 中文\n"),
    ] {
        assert_eq!(run(&ann, script).await.as_deref(), Some(printed));
    }
    for script in [
        "echo a; touch marker",
        "echo a && touch marker",
        "echo a || touch marker",
        "echo a | touch marker",
        "echo a & touch marker",
        "echo a\ntouch marker",
        "echo $(touch marker)",
        "echo \"`touch marker`\"",
        "echo <(touch marker)",
        "echo a > marker",
        "echo a #'\ntouch marker #'",
        "echo \\\\; touch marker",
        "PATH=. echo",
        "./echo",
        "echo 'open",
    ] {
        let refusal = sandbox::clear(&ann, script, None)
            .err()
            .unwrap_or_else(|| panic!("{script:?} was admitted"));
        assert!(refusal.contains("tools.exec.allowlist"), "{refusal}");
    }
    // The shell's own printf would evaluate this.
    run(&ann, "printf -v 'a[$(touch marker)]' x").await;
    assert!(!ann.root().join("marker").exists());
}

#[tokio::test]
async fn a_skill_gets_its_own_keys_and_a_denied_one_is_out_of_reach() {
    let desk = desk(json!({"skills": {"deny": ["secret-*"]}}));
    let front = "---\r\nname: draw\r\ndescription: Draws.\r\nmetadata: {\"openclaw\": {\"primaryEnv\": \"DRAW_KEY\"}}\r\n---\r\n";
    desk.put("skills/art/draw/SKILL.md", front);
    desk.put(
        "workspaces/ann/skills/post/SKILL.md",
        "---\ndescription: Use when: posting\n---\nRun {baseDir}/run.sh",
    );
    desk.put("skills/secret-plan/SKILL.md", "# Plans");
    for folder in ["skills/art/draw", "workspaces/ann/skills/post", "skills/secret-plan"] {
        desk.put(&format!("{folder}/run.sh"), "echo \"$DRAW_KEY,$POST_KEY\"");
    }
    let (ann, draw) = (
        desk.workspace("ann"),
        desk.path("skills/art/draw").display().to_string(),
    );
    let listing = format!("- skills/post/SKILL.md: Use when: posting\n- {draw}/SKILL.md: Draws.");
    assert!(
        ann.instructions().unwrap().ends_with(&listing),
        "{:?}",
        ann.instructions()
    );
    assert!(
        ann.read("skills/post/SKILL.md", 0)
            .unwrap()
            .ends_with("[{baseDir} is skills/post]")
    );
    assert_eq!(
        ann.read("skills/draw/SKILL.md", 0).unwrap(),
        ann.read(&format!("{draw}/SKILL.md"), 0).unwrap()
    );
    assert!(ann.write(&format!("{draw}/run.sh"), "").is_err());

    let placeholder = regex::Regex::new("clawcrewkey[0-9a-f]+").unwrap();
    let shape = |shown: Option<String>| placeholder.replace(&shown.unwrap(), "KEY").into_owned();
    assert_eq!(shape(run(&ann, &format!("sh {draw}/run.sh")).await), "KEY,\n");
    assert_eq!(shape(run(&ann, "cd skills/post && sh run.sh").await), ",KEY\n");
    assert_eq!(run(&ann, "echo \"$DRAW_KEY,$POST_KEY\"").await.unwrap(), ",\n");
    assert!(sandbox::clear(&ann, "sh skills/post/run.sh", Some("draw")).is_err());

    let plan = desk.path("skills/secret-plan").display().to_string();
    let refusals = [
        ann.read(&format!("{plan}/SKILL.md"), 0).unwrap_err().to_string(),
        sandbox::clear(&ann, &format!("sh {plan}/run.sh"), None).err().unwrap(),
    ];
    assert!(refusals.iter().all(|refusal| refusal.contains("bob")), "{refusals:?}");
    assert_eq!(
        run(&ann, "sh ../../skills/secret-p?an/run.sh").await.is_none(),
        sandbox::can_confine()
    );
}

#[tokio::test]
async fn input_arrives_whole_and_long_output_keeps_its_start_and_end() {
    let text = format!("a{}z", "中".repeat(100_000));
    let output = Command::shell("cat; echo \"$WORD\" >&2; exit 3")
        .env([("WORD", "$x 'y'")])
        .stdin(text.clone())
        .run();
    let output = output.await.unwrap();
    assert!(output.stdout.text() == text);
    assert_eq!((output.exit, output.stderr.text()), (Exit::Code(3), "$x 'y'\n".into()));
    let cut = Command::shell("cat")
        .stdin(text)
        .max_output(16)
        .run()
        .await
        .unwrap()
        .stdout;
    assert_eq!(cut.text(), "a中中\n[299986 bytes left out]\n中中z");
}

#[tokio::test]
async fn nothing_outlives_its_command() {
    let desk = desk(json!({}));
    let ann = desk.workspace("ann");
    let pids = ann.root().join("pids");
    assert_eq!(run(&ann, "sleep 300 & echo $! > pids").await.as_deref(), Some(""));
    all_end(&pids);
    if cfg!(target_os = "linux") {
        let detached = "setsid sh -c 'echo $$ > detached; exec sleep 300' > /dev/null 2>&1 & \
                        until [ -s detached ]; do sleep 0.05; done";
        assert_eq!(run(&ann, detached).await.as_deref(), Some(""));
        all_end(&ann.root().join("detached"));
    }
    let littered = run(&ann, "mktemp \"$TMPDIR/XXXXXX\"").await.unwrap();
    wait_until("the temp folder's removal", || {
        !std::path::Path::new(&littered).parent().unwrap().exists()
    });
    let slow = Command::shell("echo $$ > pids; sleep 300")
        .confined(&ann)
        .timeout(Duration::from_millis(300));
    assert_eq!(slow.run().await.unwrap().exit, Exit::TimedOut);
    all_end(&pids);
}

#[tokio::test]
async fn output_in_gbk_is_text_even_when_it_is_cut() {
    let line = "订单编号,商品名称,销售金额\n";
    let gbk = encoding_rs::GBK.encode(&line.repeat(100)).0.into_owned();
    for kept in [10_000, 200, 202, 204] {
        let text = Command::shell("cat")
            .stdin(gbk.clone())
            .max_output(kept)
            .run()
            .await
            .unwrap()
            .stdout
            .text();
        let mut lines = text.lines().filter(|it| !it.ends_with("bytes left out]"));
        assert!(
            text.starts_with(line) && text.ends_with(line) && lines.all(|it| line.contains(it)),
            "{text}"
        );
    }
}

/// `tests/interop/confinement` has the whole of this, as another user and with other programs.
#[tokio::test]
async fn a_command_cannot_call_lock_or_signal_what_is_not_its_own() {
    if !sandbox::can_confine() {
        return;
    }
    let desk = desk(json!({}));
    desk.put("workspaces/bob/AGENTS.md", "Be kind.");
    let (ann, server) = (
        desk.workspace("ann"),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let port = server.local_addr().unwrap().port();
    let call = sandbox::clear(&ann, &format!("echo > /dev/tcp/127.0.0.1/{port}"), None)
        .unwrap()
        .command
        .run();
    let call = call.await.unwrap();
    assert!(
        !call.exit.is_success() && call.refusals[0].contains("tools.exec.allowHosts"),
        "{call:?}"
    );
    // It is given a socket, since programs make one just to learn the machine's address.
    let udp = sandbox::clear(&ann, &format!("echo > /dev/udp/127.0.0.1/{port}"), None)
        .unwrap()
        .command
        .run();
    let udp = udp.await.unwrap();
    assert!(
        !udp.exit.is_success() && udp.stderr.text().contains("connect: ") && udp.refusals.is_empty(),
        "{udp:?}"
    );
    for script in [
        "chmod 000 ../bob/AGENTS.md",
        "ln -s ../bob/AGENTS.md link && chmod 000 link",
        "touch -c -d @1 ../bob/AGENTS.md",
        "chown $(id -u) ../bob/AGENTS.md",
        "kill -0 $PPID",
    ] {
        assert_eq!(run(&ann, script).await, None, "{script}");
    }
    let own = "for folder in . ~ /tmp; do cd $folder; echo echo ran > s; chmod +x s; touch -d @1 s; ./s; done; \
               sleep 100 & kill $!";
    assert_eq!(run(&ann, own).await.as_deref(), Some("ran\nran\nran\n"));
    let hidden = "setsid env -i sh -c 'echo $$ > pids; exec sleep 300' & until [ -s pids ]; do sleep 0.05; done";
    run(&ann, hidden).await.unwrap();
    all_end(&ann.root().join("pids"));
}
