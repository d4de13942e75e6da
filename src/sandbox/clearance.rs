//! Whether an agent may run a command, with which keys, and whether a person must agree first.

use std::path::Path;

use super::{Command, allowlist, kernel, proxy::Keys};
use crate::{
    config::{ExecAsk, ExecSecurity},
    domain::Notice,
    notices::ShellNotice,
    policy::{self, Grant, Refusal, Rule},
    workspace::{Skill, Workspace},
};

/// A command that the agent's policy does not refuse.
pub struct Clearance {
    /// Confined, and with the agent's timeout and its skill's keys.
    pub command: Command,
    /// Why an operator must approve it before it runs.
    pub ask: Option<Notice>,
}

/// Decides on a shell script, or says why it is refused. `skill` names the skill that it works for, where the script
/// does not mention that skill's folder. This blocks.
pub fn clear(workspace: &Workspace, script: &str, skill: Option<&str>) -> Result<Clearance, String> {
    let (agent, exec) = (&workspace.agent().id, &workspace.agent().exec);
    let skill = skill_of(workspace, script, skill)?;
    if let Some(skill) = skill.filter(|skill| !skill.keys.is_empty()) {
        policy::may_grant(workspace.config(), workspace.access(), Grant::SkillKeys(&skill.name))
            .map_err(|refusal| refusal.to_string())?;
    }
    let source = exec
        .tightened
        .map(|file| Notice::from(ShellNotice::Tightened { file: file.to_string() }));
    let (script, miss) = match exec.security {
        ExecSecurity::Deny => {
            return Err(ShellNotice::NoCommands {
                agent: agent.clone(),
                source,
            }
            .to_string());
        }
        ExecSecurity::Full => (script.into(), None),
        ExecSecurity::Allowlist => match allowlist::admit(workspace, script) {
            Ok(admitted) => (admitted, None),
            Err(why) => (
                script.into(),
                Some(ShellNotice::NoMatch {
                    source: source.clone(),
                    why,
                }),
            ),
        },
    };
    if let (Some(miss), ExecAsk::Off) = (&miss, exec.ask) {
        return Err(format!("{miss}. {agent} may run [{}]", exec.allowlist.join(", ")));
    }
    let always = (exec.ask == ExecAsk::Always).then_some(ShellNotice::AlwaysAsked { source });
    // Models write for bash.
    let command = match Path::new("/bin/bash") {
        bash if bash.exists() => Command::new(bash, ["-c", "--", &script]),
        _ => Command::shell(&script),
    };
    let mut command = command.confined(workspace).timeout(exec.timeout);
    command.keys = skill.map(|skill| Keys::of_skill(workspace, skill)).unwrap_or_default();
    Ok(Clearance {
        command,
        ask: obstacle(workspace)?.or(miss.or(always).map(Notice::from)),
    })
}

/// What keeps the sandbox from holding this workspace's commands, if anything does. It is an error where the config
/// demands a sandbox that the kernel cannot give. This blocks.
pub fn obstacle(workspace: &Workspace) -> Result<Option<Notice>, String> {
    let agent = workspace.agent();
    match agent.exec.sandbox {
        Some(_) if !kernel::can_confine() => Err(format!(
            "the config demands a sandbox for {}, which needs Linux 6.2 with Landlock",
            agent.id
        )),
        _ if !kernel::can_confine() => Ok(Some(ShellNotice::CannotConfine.into())),
        _ => {
            let exposed = workspace
                .off_limits()
                .into_iter()
                .find(|path| path.starts_with(workspace.root()) && path.exists());
            Ok(exposed.map(|path| {
                let path = workspace.display(&path).to_string();
                ShellNotice::CannotHide { path }.into()
            }))
        }
    }
}

/// The one skill that a script is for.
fn skill_of<'a>(workspace: &'a Workspace, script: &str, named: Option<&str>) -> Result<Option<&'a Skill>, String> {
    // A program may be called as a skill is, so its name alone counts only where a deny list names it.
    let program = script
        .split_whitespace()
        .next()
        .and_then(|program| workspace.denied_skill(program));
    let program = program.filter(|denial| {
        matches!(
            denial,
            Refusal::Skill {
                rule: Rule::Denies(_),
                ..
            }
        )
    });
    if let Some(denial) = program
        .or_else(|| workspace.denied_skill(named?))
        .or_else(|| workspace.denied_skill_in(script))
    {
        return Err(denial.to_string());
    }
    let skills = workspace.skills();
    let named = named.map(|name| {
        skills
            .iter()
            .find(|skill| skill.name == name)
            .ok_or(format!("there is no skill {name}"))
    });
    let mentioned = skills.iter().filter(|skill| mentions(workspace, script, skill));
    let mut used: Vec<_> = named.transpose()?.into_iter().chain(mentioned).collect();
    used.iter()
        .try_for_each(|skill| skill.allowed())
        .map_err(|denial| denial.to_string())?;
    used.dedup_by_key(|skill| &skill.name);
    match used[..] {
        [skill] => Ok(Some(skill)),
        [one, other, ..] if used.iter().any(|skill| !skill.keys.is_empty()) => Err(format!(
            "run {} and {} in separate commands: a skill gets only its own keys",
            one.name, other.name
        )),
        _ => Ok(None),
    }
}

fn mentions(workspace: &Workspace, script: &str, skill: &Skill) -> bool {
    [workspace.display(&skill.folder), format!("skills/{}", skill.name)]
        .iter()
        .any(|folder| {
            script
                .split(folder)
                .skip(1)
                .any(|after| !after.starts_with(Skill::is_name_char))
        })
}
