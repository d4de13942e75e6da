//! Skills' front matter, and commands against an allowlist. Nothing here runs a command.

use std::{fs, sync::Arc};

use clawcrew::{
    config::{Config, Env},
    domain::{Access, Address, Origin, Sender},
    sandbox,
    workspace::Workspace,
};
use tempfile::TempDir;

use super::Target;

/// The workspace of an agent that may run only `cat`, in a home that lasts as long as the first value.
fn workspace() -> (TempDir, Workspace) {
    let home = TempDir::new().unwrap();
    let text = "{tools: {exec: {security: 'allowlist', ask: 'off', allowlist: ['cat']}}}";
    let config = Arc::new(Config::parse(text, &home.path().join("openclaw.json"), &Env::default()).unwrap());
    let (address, sender) = (Address::room("a"), Sender::named("a"));
    let origin = Origin {
        address,
        message_id: None,
        sender,
        access: Access::OPERATOR,
        rehearsal: false,
        unattended: false,
    };
    (
        home,
        Workspace::open(&config, &config.agents[0], &origin, false).unwrap(),
    )
}

pub const ALLOWLIST: Target = Target {
    name: "allowlist",
    samples: &["cat 'a;b' \"c\\\"|\" | c\\at 中 && cat \\\n -n || 'cat';\ncat", "cat a"],
    nests: &[("cat ", "'\"", "\"'")],
    check: |input| {
        let (_home, workspace) = workspace();
        let admits = |script: &str| sandbox::clear(&workspace, script, None).is_ok();
        assert!(admits(&format!("cat '{}'", input.replace('\'', "'\\''"))));
        if admits(input) {
            for more in [" ; ls", " \nls", " $(ls)", " `ls`", " >a", " & ls"] {
                assert!(!admits(&format!("{input}{more}")), "with {more:?}");
            }
        }
    },
};

pub const SKILLS: Target = Target {
    name: "skills",
    samples: &[
        "---\nname: 图\ndescription: >\n  Draws: well\nmetadata: {openclaw: {requires: {env: [KEY]}}}\n---\n# Body",
        "\u{feff}---\r\ndescription: a: b\r\nmetadata: \"{clawdbot: {primaryEnv: 'KEY'}}\"\r\n---\r\n",
    ],
    nests: &[
        ("---\nmetadata: ", "[", ""),
        ("---\nmetadata: a: ", "[", ""),
        ("---\nmetadata:\n", "- ", ""),
    ],
    check: |input| {
        let (_home, workspace) = workspace();
        let folder = workspace.root().join("skills/a");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("SKILL.md"), format!("{input}\n---\n")).unwrap();
        let names = Vec::from_iter(workspace.skills().iter().map(|skill| &skill.name));
        assert!(
            matches!(names[..], [name] if !name.is_empty() && !name.contains('\n')),
            "{names:?}"
        );
    },
};
