//! What OpenClaw keeps in a home besides its config. None of it carries over, and its owner should not find that out
//! from a job that never ran.

use std::path::Path;

use serde_json::Value;

use super::{Config, Finding, Severity};

const IN_HOME: [(&str, &str); 3] = [
    (
        "state/openclaw.sqlite",
        "OpenClaw's schedules, pairings and command approvals are not read. \
         Use `clawcrew cron add`, allowFrom and tools.exec",
    ),
    ("cron/jobs.json", "OpenClaw's schedules do not run. Add them with `clawcrew cron add`"),
    ("credentials", "OpenClaw's pairings and logins are not read. List people in allowFrom, or pair them again"),
];
const IN_AGENT_DIR: [&str; 2] = ["auth-profiles.json", "openclaw-agent.sqlite"];

pub fn leftovers(config: &Config) -> Vec<Finding> {
    let home = config.home.root();
    let keys = "OpenClaw's stored model keys are not read. Put them in .env beside the config";
    let keyless = config.agents.values().filter(|agent| agent.models.is_err());
    let logins = keyless.flat_map(|agent| IN_AGENT_DIR.map(|name| (agent.state_dir.join(name), keys)));
    let found = IN_HOME.map(|(name, mend)| (home.join(name), mend)).into_iter().chain(logins);
    let found = found.filter(|(path, _)| path.exists());
    let mut findings =
        Vec::from_iter(found.map(|(path, mend)| Finding::about_file(Severity::Unsupported, path, mend.into())));
    let approvals = home.join("exec-approvals.json");
    if restricts_commands(&approvals) {
        let mend = "its limits on commands do not apply. Repeat them in tools.exec";
        findings.push(Finding::about_file(Severity::Warning, approvals, mend.into()));
    }
    findings
}

fn restricts_commands(path: &Path) -> bool {
    let file = std::fs::read(path).ok().and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
    let Some(file) = file else { return false };
    let differs = |value: &Value, lenient| value.as_str().is_some_and(|word| word != lenient);
    let agents = file["agents"].as_object().into_iter().flat_map(|agents| agents.values());
    agents.chain([&file["defaults"]]).any(|it| differs(&it["security"], "full") || differs(&it["ask"], "off"))
}
