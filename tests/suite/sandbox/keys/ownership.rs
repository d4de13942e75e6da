//! Writing a skill is no way to another's keys, or to more hosts for them.

use super::*;
use crate::gateway::tool_invocation::{invoke, output};

fn has_key(service: &Service, agent: &str) -> bool {
    let args = json!({"command": "test -n \"$DRAW_KEY\" && echo yes || echo no", "skill": "draw"});
    output(invoke(service, agent, "exec", args)) == "yes"
}

fn write(service: &Service, agent: &str, path: &str, content: &str) {
    output(invoke(
        service,
        agent,
        "write",
        json!({"path": path, "content": content}),
    ));
}

/// The real skill lies deep in ann's workspace.
fn with_own_skill(site: &Site) -> Service {
    let home = drawing(site, "nowhere", |team| {
        team.set("tools.exec.allowHosts", json!(["localhost"]))
    });
    std::fs::remove_dir_all(home.path("skills")).unwrap();
    home.write(
        "workspaces/ann/skills/art/images/SKILL.md",
        skill_file(&site.url("http", "/")),
    )
    .serve()
}

#[test]
fn a_skill_that_an_agent_makes_up_gets_no_keys_and_takes_none_from_the_real_one() {
    let site = Site::start();
    let service = with_own_skill(&site);
    write(
        &service,
        "bob",
        "skills/draw/SKILL.md",
        &skill_file("https://elsewhere.test"),
    );
    assert!(!has_key(&service, "bob") && has_key(&service, "ann"));
    write(
        &service,
        "bob",
        "skills/copy/draw/SKILL.md",
        &skill_file(&site.url("http", "/")),
    );
    output(invoke(&service, "bob", "exec", json!({"command": "rm -r skills/draw"})));
    assert!(!has_key(&service, "bob") && has_key(&service, "ann"));
}

#[test]
fn different_skills_of_one_name_at_any_depth_get_no_keys() {
    let site = Site::start();
    let service = with_own_skill(&site);
    service.home.write(
        "workspaces/bob/.agents/skills/a/b/SKILL.md",
        skill_file("https://elsewhere.test"),
    );
    assert!(!has_key(&service, "bob"));
    std::fs::remove_dir_all(service.home.path("workspaces/ann/skills")).unwrap();
    assert!(has_key(&service, "bob"));
    service
        .home
        .write("skills/draw/SKILL.md", skill_file("https://draw.test"));
    assert!(!has_key(&service, "bob") && has_key(&service, "ann"));
}

#[test]
fn an_agent_that_edits_a_skill_adds_no_host_to_it_even_after_a_restart() {
    let (site, other) = (Site::start(), Site::start());
    let mut service = with_own_skill(&site);
    write(&service, "ann", "skills/art/images/more.md", &other.url("http", "/"));
    let add = format!("echo {} >> skills/art/images/SKILL.md", other.url("http", "/"));
    output(invoke(&service, "ann", "exec", json!({"command": add})));
    service.restart();
    let command = Held::start(&service, Some("draw"));
    for called in [&site, &other] {
        command
            .call("GET", &called.url("http", "/"))
            .header("x-key", &command.variables["DRAW_KEY"])
            .send();
    }
    assert!(site.last().contains(KEY) && !other.last().contains(KEY));
    command.end();
}

#[test]
fn what_commands_may_write_in_a_skill_names_no_host() {
    let (site, other) = (Site::start(), Site::start());
    let exec = json!({"allowHosts": ["localhost"], "writePaths": ["skills/draw/cache"]});
    let home = drawing(&site, &site.url("http", "/"), |team| team.set("tools.exec", exec));
    let service = home.write("skills/draw/cache/old", "").serve();
    let add = format!("echo {} > ../../skills/draw/cache/page", other.url("http", "/"));
    output(invoke(&service, "ann", "exec", json!({"command": add})));
    let command = Held::start(&service, Some("draw"));
    for called in [&site, &other] {
        command
            .call("GET", &called.url("http", "/"))
            .header("x-key", &command.variables["DRAW_KEY"])
            .send();
    }
    assert!(site.last().contains(KEY) && !other.last().contains(KEY));
    command.end();
}
