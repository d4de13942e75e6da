//! What the runtime tells an agent before its own files: who it is, who reads its words, and how things are done here.

use crate::{
    domain::*,
    ledger::{Audience, Reader},
    prompts::{Page, page},
    tools::{Scope, Toolbox},
};

pub(super) const SYSTEM: Page = page!("system");

pub fn preamble(scope: &Scope, audience: &Audience, toolbox: &Toolbox) -> String {
    let (id, name) = (scope.agent.id.as_str(), scope.agent.display_name());
    let who = if name == id {
        id.into()
    } else {
        format!("{name} ({id})")
    };
    let mut lines = vec![SYSTEM.fill("who", &[("who", &who)])];
    lines.extend(
        scope
            .agent
            .identity
            .theme
            .iter()
            .map(|theme| SYSTEM.fill("character", &[("theme", theme)])),
    );

    let chat = chat(&scope.origin, audience);
    lines.push(match &audience.reader {
        Reader::People => SYSTEM.fill("for people", &[("chat", &chat)]),
        Reader::Requester(agent) => SYSTEM.fill("for a requester", &[("chat", &chat), ("requester", agent)]),
        Reader::Schedule => SYSTEM.fill("for a schedule", &[("chat", &chat)]),
        Reader::Workflow => SYSTEM.fill("for a workflow", &[("chat", &chat)]),
    });
    if !audience.colleagues.is_empty() {
        let names = Vec::from_iter(audience.colleagues.iter().map(|agent| format!("@{agent}")));
        lines.push(SYSTEM.fill("colleagues", &[("names", &names.join(", "))]));
    }

    let (for_people, reports) = (audience.reader == Reader::People, toolbox.has("task_report"));
    let (remembers, shows_memory) = (toolbox.has("write"), scope.workspace.shows_memory());
    let habits = [
        ("asking in the answer", for_people && !toolbox.has("ask")),
        ("reporting", reports && !for_people),
        ("without ask", reports && !for_people && !toolbox.has("ask")),
        (
            "asked directly",
            reports && scope.job.is_none_or(|job| job.task.is_none()) && for_people,
        ),
        ("delegating", toolbox.has("sessions_spawn")),
        ("sending files", for_people && !toolbox.specs.is_empty()),
        ("beside calls", !toolbox.specs.is_empty()),
        ("remembering", remembers && shows_memory),
        ("remembering in notes", remembers && !shows_memory),
    ];
    lines.extend(
        habits
            .into_iter()
            .filter(|(_, applies)| *applies)
            .map(|(part, _)| SYSTEM.part(part).into()),
    );
    let zone = &scope.config.timezone;
    let zone = zone
        .iana_name()
        .map_or_else(|| format!("UTC{}", zone.to_offset(Timestamp::now())), String::from);
    lines.push(SYSTEM.fill("time", &[("zone", &zone)]));
    let missing = crate::tools::missing_servers(scope);
    if !missing.is_empty() {
        lines.push(page!("mcp").fill("missing", &[("servers", &missing.join(", "))]));
    }
    lines.join("\n")
}

fn chat(origin: &Origin, audience: &Audience) -> String {
    let (first, rest) = text::split(&origin.address.channel, 1);
    let platform = match origin.address.channel.as_str() {
        API => return SYSTEM.part("api").into(),
        WEB => "the team's console".into(),
        _ => format!("{}{rest}", first.to_uppercase()),
    };
    // Anybody may have chosen these names, so each stays on one short line.
    match (origin.address.kind, &audience.chat_name) {
        (PeerKind::Direct, _) => SYSTEM.fill(
            "direct chat",
            &[
                ("person", &text::one_line(&origin.sender.name, 40)),
                ("platform", &platform),
            ],
        ),
        (_, Some(name)) => {
            let name = text::one_line(name, 60).replace('"', "'");
            SYSTEM.fill("named group chat", &[("name", &name), ("platform", &platform)])
        }
        (_, None) => SYSTEM.fill("group chat", &[("platform", &platform)]),
    }
}
