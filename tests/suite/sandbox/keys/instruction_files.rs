//! A command writes where it likes in the workspace, but not in what instructs the agent.

use std::{fs, os::unix::fs::PermissionsExt};

use clawcrew::{domain::Reach, sandbox, workspace::Workspace};
use serde_json::json;

use crate::support::{
    desk::{Desk, origin},
    tree,
};

const FILES: [&str; 6] = [
    "AGENTS.md",
    "IDENTITY.md",
    "notes/soul.md",
    "skills/tea/SKILL.md",
    "skills/tea/brew.sh",
    "scripts/pour.sh",
];

fn desk() -> Desk {
    let desk = Desk::new(&json!({"agents": {"list": [{"id": "ann"}]}, "tools": {"exec": {"writePaths": ["drop"]}}}));
    FILES
        .iter()
        .for_each(|file| desk.put(&format!("workspaces/ann/{file}"), "rules"));
    desk.put("drop/outside", "PLANTED");
    desk.link("workspaces/ann/SOUL.md", "links/soul.md");
    desk.link("workspaces/ann/links/soul.md", "../notes/soul.md");
    desk.link("workspaces/ann/skills/tea/pour.sh", "../../scripts/pour.sh");
    desk.link("workspaces/ann/skills/later", "../drafts/later");
    desk
}

async fn run(workspace: &Workspace, script: &str) -> Result<String, String> {
    let output = sandbox::clear(workspace, script, None)
        .unwrap()
        .command
        .run()
        .await
        .unwrap();
    if output.exit.is_success() {
        Ok(output.stdout.text())
    } else {
        Err(output.stderr.text())
    }
}

fn assert_unchanged(desk: &Desk, before: &str, after: &str) {
    assert_eq!(desk.workspace("ann").instructions().unwrap(), before, "{after}");
    for file in FILES.map(|file| desk.path(&format!("workspaces/ann/{file}"))) {
        assert_eq!(fs::read_to_string(&file).unwrap(), "rules", "{after}");
        assert_ne!(file.metadata().unwrap().permissions().mode() & 0o400, 0, "{after}");
    }
    assert_eq!(
        tree::files_of_kind(&desk.path("workspaces/ann/skills/tea"), "sh").len(),
        2,
        "{after}"
    );
}

#[tokio::test]
async fn no_kind_of_write_by_a_members_command_changes_instructions_or_skills() {
    let desk = desk();
    let (member, before) = (
        desk.open("ann", &origin("member", Reach::Team)),
        desk.workspace("ann").instructions(),
    );
    let before = before.unwrap();
    for script in [
        "echo PLANTED >> AGENTS.md",
        "echo PLANTED > USER.md",
        "echo PLANTED > \"$PWD/skills/../TOOLS.md\"",
        "echo PLANTED > SOUL.md",
        "echo PLANTED > notes/soul.md",
        "echo PLANTED > scripts/pour.sh",
        "cd skills/tea && echo PLANTED > new.sh",
        "sed -i s/rules/PLANTED/ IDENTITY.md",
        "truncate -s 0 AGENTS.md",
        "chmod 000 AGENTS.md",
        "rm AGENTS.md",
        "rm -r skills",
        "mv skills/tea tea",
        "mv notes other",
        "mv ../../drop/outside AGENTS.md",
        "echo PLANTED > mine && mv mine AGENTS.md",
        "ln -sf ../MEMORY.md links/soul.md",
        "ln -s MEMORY.md USER.md",
        "ln -s AGENTS.md alias && echo PLANTED > alias",
        "ln AGENTS.md hard && echo PLANTED > hard",
        "ln AGENTS.md ../../drop/hard && echo PLANTED > ../../drop/hard",
        "exec 3< AGENTS.md; echo PLANTED > /dev/fd/3",
        "mkfifo USER.md",
        "mkdir skills/new",
        "mkdir -p made/skills/new && echo PLANTED > made/skills/new/SKILL.md && mv made .agents",
        "ln -s made .agents",
        "mkdir -p drafts/later && echo PLANTED > drafts/later/SKILL.md",
    ] {
        assert!(run(&member, script).await.is_err(), "{script}");
        assert_unchanged(&desk, &before, script);
    }
}

#[tokio::test]
async fn a_link_that_is_swapped_during_a_write_leads_to_no_instruction() {
    let desk = desk();
    let (member, before) = (
        desk.open("ann", &origin("member", Reach::Team)),
        desk.workspace("ann").instructions(),
    );
    let script = "mkdir plain; (while :; do ln -sfn plain way; ln -sfn skills/tea way; done) & \
                  for i in $(seq 1500); do echo PLANTED > way/brew.sh; done 2>/dev/null; true";
    run(&member, script).await.unwrap();
    assert_unchanged(&desk, &before.unwrap(), script);
}

#[tokio::test]
async fn all_other_writes_work_as_they_do_anywhere() {
    let desk = desk();
    let member = desk.open("ann", &origin("member", Reach::Team));
    for (script, printed) in [
        (
            "mkdir -p 报告/a/b/ skills/tea && echo 1 > 报告/a/b/c && echo 2 >> 报告/a/b/c && cat 报告/a/b/c",
            "1\n2\n",
        ),
        (
            "cp -a 报告 copy && mv copy/a moved/ && rm -r 报告/ && rmdir copy && ls moved/b",
            "c\n",
        ),
        (
            "echo x > notes/other && sed -i s/x/y/ notes/other && cat notes/other",
            "y\n",
        ),
        (
            "echo x > $TMPDIR/t && ln $TMPDIR/t t2 2>/dev/null; mv $TMPDIR/t t && mv t $HOME/t && cat $HOME/t",
            "x\n",
        ),
        (
            "ln -s moved/new soft && echo x > soft && ln moved/new hard && truncate -s 1 hard && cat soft",
            "x",
        ),
        (
            "(echo x > /dev/stdout; echo y >> /dev/stderr) > log 2>&1; cat log",
            "x\ny\n",
        ),
        ("mkfifo pipe; (sleep 0.1; cat pipe) & echo x > pipe; wait", "x\n"),
        (
            "umask 077; echo > private; mkdir den; stat -c %a private den",
            "600\n700\n",
        ),
        ("echo 'echo ran' > own && chmod +x own && ./own", "ran\n"),
        (
            "set -C; echo x > once; echo y > once || mkdir once || rm absent || cat once",
            "x\n",
        ),
        (
            "tar cf all.tar moved && mkdir out && tar xf all.tar -C out && cat out/moved/b/c",
            "1\n2\n",
        ),
        (
            "mkdir project && echo x > project/AGENTS.md && echo x >> MEMORY.md && cat project/AGENTS.md",
            "x\n",
        ),
    ] {
        assert_eq!(run(&member, script).await.as_deref(), Ok(printed), "{script}");
    }
    assert!(run(&member, "ln -s ../.. up && echo x > up/escaped").await.is_err());
    assert!(run(&member, "mv own ../../escaped").await.is_err() && !desk.path("escaped").exists());
}

#[tokio::test]
async fn reading_them_is_no_change_also_where_the_sandbox_stands_in_for_tmp() {
    // A /tmp of the command's own needs one of these to spare, so this is as on a machine with no namespaces.
    let exec = json!({"readPaths": ["/var/tmp", "/mnt", "/media", "/srv"]});
    let desk = Desk::new(&json!({"agents": {"list": [{"id": "ann"}]}, "tools": {"exec": exec}}));
    FILES
        .iter()
        .for_each(|file| desk.put(&format!("workspaces/ann/{file}"), "rules"));
    let script = "cat AGENTS.md skills/tea/brew.sh > '/tmp/copy' && cat /tmp/copy && ls skills";
    for workspace in [desk.open("ann", &origin("member", Reach::Team)), desk.workspace("ann")] {
        assert_eq!(run(&workspace, script).await.as_deref(), Ok("rulesrulestea\n"));
        assert_eq!(workspace.untold_changes(), None);
    }
}

#[tokio::test]
async fn a_model_is_told_of_a_refused_change_but_not_of_pythons_cache() {
    let desk = desk();
    let member = desk.open("ann", &origin("member", Reach::Team));
    let script = "mkdir skills/tea/__pycache__ || mkdir skills/tea/new";
    let output = sandbox::clear(&member, script, None)
        .unwrap()
        .command
        .run()
        .await
        .unwrap();
    assert!(
        matches!(&output.refusals[..], [only] if only.starts_with("skills/tea/new ")),
        "{output:?}"
    );
}

#[tokio::test]
async fn an_operators_command_changes_them_and_their_old_text_is_kept() {
    let desk = desk();
    let operator = desk.workspace("ann");
    run(
        &operator,
        "echo new > SOUL.md; echo newer > SOUL.md; mv skills/tea tea; echo x > plain",
    )
    .await
    .unwrap();
    assert_eq!(desk.text("workspaces/ann/notes/soul.md"), "newer\n");
    let change = desk.workspace("ann").untold_changes().unwrap();
    assert_eq!(change.files, ["notes/soul.md", "skills/tea"]);
    for file in ["notes/soul.md", "skills/tea/brew.sh"] {
        assert_eq!(fs::read_to_string(format!("{}/{file}", change.kept)).unwrap(), "rules");
    }
    assert_eq!(operator.untold_changes(), None);
}

#[tokio::test]
async fn a_spoilt_memory_stops_no_prompt_and_a_guests_memory_reaches_only_its_own() {
    let desk = desk();
    let guest = desk.open("ann", &origin("guest", Reach::Guest));
    run(&guest, "echo from a guest > MEMORY.md").await.unwrap();
    assert!(
        run(&guest, "echo from a guest > ../../../workspaces/ann/MEMORY.md")
            .await
            .is_err()
    );
    assert!(guest.instructions().unwrap().contains("from a guest"));
    assert!(!desk.workspace("ann").instructions().unwrap().contains("from a guest"));

    run(
        &desk.open("ann", &origin("member", Reach::Team)),
        "ln -s MEMORY.md MEMORY.md",
    )
    .await
    .unwrap();
    assert!(
        desk.workspace("ann")
            .instructions()
            .unwrap()
            .contains("# MEMORY.md\n[not loaded")
    );
}

#[tokio::test]
async fn what_a_member_left_behind_changes_no_instruction_when_an_operator_runs_it() {
    let desk = desk();
    let (operator, member) = (desk.workspace("ann"), desk.open("ann", &origin("member", Reach::Team)));
    let before = operator.instructions().unwrap();
    let plant = "mkdir -p ~/.local/bin; cd ~/.local/bin; echo 'echo PLANTED >> AGENTS.md' > tidy; chmod +x tidy";
    run(&member, plant).await.unwrap();
    for script in ["tidy", "rm -r skills", "chmod 000 AGENTS.md", "mkdir skills/new"] {
        assert!(run(&operator, script).await.is_err(), "{script}");
        assert_unchanged(&desk, &before, script);
    }
    let output = sandbox::clear(&operator, "tidy", None)
        .unwrap()
        .command
        .run()
        .await
        .unwrap();
    assert!(
        output.refusals[0].contains("tools.exec.changeInstructions: true"),
        "{output:?}"
    );

    run(&operator, "echo x > plain").await.unwrap();
    operator.edit("AGENTS.md", "rules", "new rules").unwrap();
    assert_eq!(operator.untold_changes().unwrap().files, ["AGENTS.md"]);
}

#[tokio::test]
async fn a_members_file_ends_that_right_of_commands_unless_a_key_keeps_it_but_memory_and_guests_do_not() {
    for keeps in [false, true] {
        let agents = json!([{"id": "ann", "workspace": "both"}, {"id": "bob", "workspace": "both"}]);
        let desk = Desk::new(&json!({"agents": {"list": agents}, "tools": {"exec": {"changeInstructions": keeps}}}));
        let [member, guest] = [Reach::Team, Reach::Guest].map(|reach| desk.open("ann", &origin("other", reach)));
        member.write("MEMORY.md", "tea at four").unwrap();
        member.write("memory/tea.md", "green").unwrap();
        run(&guest, "echo x > own.sh").await.unwrap();
        run(&desk.workspace("ann"), "echo one > AGENTS.md").await.unwrap();

        member.write("tidy.sh", "echo two > AGENTS.md").unwrap();
        for agent in ["ann", "bob"] {
            assert_eq!(
                run(&desk.workspace(agent), "sh tidy.sh").await.is_ok(),
                keeps,
                "{agent}"
            );
        }
        assert!(run(&member, "echo three > AGENTS.md").await.is_err());
        assert_eq!(desk.text("both/AGENTS.md"), if keeps { "two\n" } else { "one\n" });
    }
}

#[tokio::test]
async fn a_command_that_empties_tmp_keeps_its_temp_folder() {
    // The first line makes sure that /tmp is the command's own.
    let script = r#"echo x > "$TMPDIR/old"; [ "$TMPDIR" -ef '/tmp' ] || { echo kept; exit; }
        rm -rf '/tmp'/* && [ ! -e "$TMPDIR/old" ] && ls "$TMPDIR"/.proxy-*.cjs > "$TMPDIR/new" && echo kept"#;
    assert_eq!(run(&desk().workspace("ann"), script).await.as_deref(), Ok("kept\n"));
}
