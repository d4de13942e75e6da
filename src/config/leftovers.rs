//! What OpenClaw keeps in a home besides its config. Little of it carries over, and its owner should not find that out
//! from a job that never ran.

use super::{
    Config, Finding, Severity,
    home::{EXEC_APPROVALS, OPENCLAW_DATABASE},
};

const IN_HOME: [(&str, &str); 3] = [
    (
        OPENCLAW_DATABASE,
        "OpenClaw's schedules and pairings are not read. Use `clawcrew cron add` and allowFrom",
    ),
    (
        "cron/jobs.json",
        "OpenClaw's schedules do not run. Add them with `clawcrew cron add`",
    ),
    (
        "credentials",
        "OpenClaw's pairings and logins are not read. List people in allowFrom, or pair them again",
    ),
];
const IN_AGENT_DIR: [&str; 2] = ["auth-profiles.json", "openclaw-agent.sqlite"];

pub fn leftovers(config: &Config) -> Vec<Finding> {
    let home = config.home.root();
    let keys = "OpenClaw's stored model keys are not read. Put them in .env beside the config";
    let keyless = config.agents.values().filter(|agent| agent.models.is_err());
    let logins = keyless.flat_map(|agent| IN_AGENT_DIR.map(|name| (agent.state_dir.join(name), keys)));
    let found = IN_HOME
        .map(|(name, fix)| (home.join(name), fix))
        .into_iter()
        .chain(logins);
    let found = found.filter(|(path, _)| path.exists());
    let mut findings =
        Vec::from_iter(found.map(|(path, fix)| Finding::about_file(Severity::Unsupported, path, fix.into())));
    let by = |file| {
        config
            .agents
            .values()
            .filter(move |agent| agent.exec.tightened == Some(file))
    };
    if by(OPENCLAW_DATABASE).next().is_some() {
        let fix = format!(
            "it may hold limits on commands, so every command needs approval. Export them to {EXEC_APPROVALS} beside \
             the config with `openclaw approvals get --json | jq .file`, or write {{}} there if you have none"
        );
        findings.push(Finding::about_file(
            Severity::Warning,
            home.join(OPENCLAW_DATABASE),
            fix,
        ));
    }
    let tightened = Vec::from_iter(by(EXEC_APPROVALS).map(|agent| agent.id.as_str()));
    if !tightened.is_empty() {
        let agents = tightened.join(", ");
        let fix =
            format!("its limits on commands apply to {agents}, over tools.exec. To lift them, leave only {{}} in it");
        findings.push(Finding::about_file(Severity::Warning, home.join(EXEC_APPROVALS), fix));
    }
    findings
}
