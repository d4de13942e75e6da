//! Projects, as far as they need no git. `tests/interop/projects` has the repositories.

use serde_json::{Value, json};

use crate::support::{
    config::error_in,
    model::{Answer, FakeModel, Request},
    service::{Home, Service, Team},
};

/// A message or a task ends with a line of calls, as `[name, arguments]`. The agent makes them one by one, and gives
/// their results.
fn obedient(request: &Request) -> Answer {
    if request.is_results() {
        return Answer::text(request.last());
    }
    let order = request
        .last_user()
        .lines()
        .find_map(|line| Some(line.split_at(line.find("[[")?).1));
    let calls: Vec<(String, Value)> = order.map_or(Vec::new(), |it| serde_json::from_str(it).unwrap());
    let results = request.tool_results();
    match calls.get(results.len()) {
        Some((name, arguments)) => Answer::call(name, arguments.clone()),
        None if request.model == "lead" => Answer::text(results.join("\n")),
        None => Answer::report("completed", &format!("Results:\n{}", results.join("\n"))),
    }
}

fn team(model: &FakeModel) -> Team {
    let project = json!({"path": "我的 文件", "agents": ["lead", "dev"]});
    Team::new(model, &["lead", "dev", "poet"]).set("projects.docs", project)
}

fn home(team: &Team) -> Home {
    let home = team.write();
    home.write("我的 文件/AGENTS.md", "Write in Chinese.")
        .write("我的 文件/a.txt", "first")
        .write("workspaces/dev/AGENTS.md", "Be brief.");
    home
}

fn spawn(service: &Service, mut arguments: Value, calls: Value) -> String {
    arguments["task"] = calls.to_string().into();
    service.ask("desk", &json!([["sessions_spawn", arguments]]).to_string())
}

fn dev() -> Value {
    json!({"agentId": "dev", "project": "docs"})
}

#[test]
fn a_task_works_in_a_plain_folder_under_its_own_instructions_and_the_projects() {
    let model = FakeModel::start(obedient);
    let service = home(&team(&model)).serve();
    let calls = json!([
        ["write", {"path": "报告/b.txt", "content": "second"}],
        ["exec", {"command": "cat a.txt 报告/b.txt >both.txt"}],
        ["write", {"path": "MEMORY.md", "content": "Ann likes tables."}],
        ["task_report", {"status": "completed", "summary": "done", "artifacts": ["both.txt"]}],
    ]);
    spawn(&service, dev(), calls);
    let home = &service.home;
    assert_eq!(home.read("我的 文件/both.txt"), "firstsecond");
    assert_eq!(home.read("workspaces/lead/inbox/t1/both.txt"), "firstsecond");
    assert!(home.read("workspaces/dev/MEMORY.md").contains("tables"));
    assert_eq!(
        home.path("我的 文件").read_dir().unwrap().count(),
        4,
        "nothing else is left there"
    );
    let request = &model.requests_to("dev")[0];
    assert!(request.contains("Be brief.") && request.contains("Write in Chinese."));
    assert!(request.messages.iter().all(|said| !said.footer.contains("outbox")));
}

#[test]
fn the_files_that_a_task_is_given_stay_out_of_the_project() {
    let model = FakeModel::start(obedient);
    let service = home(&team(&model)).serve();
    service.home.write("workspaces/lead/brief.txt", "the brief");
    let calls = json!([
        ["read", {"path": "inbox/t1/brief.txt"}],
        ["exec", {"command": "tr a-z A-Z <\"$WORKSPACE/inbox/t1/brief.txt\""}],
    ]);
    let answer = spawn(&service, json!({"agentId": "dev", "files": ["brief.txt"]}), calls);
    assert!(answer.contains("the brief\nTHE BRIEF"), "{answer}");
    assert!(!service.home.path("我的 文件/inbox").exists());
}

#[test]
fn an_agents_only_project_is_the_default_and_none_keeps_a_task_out_of_it() {
    let model = FakeModel::start(obedient);
    let service = home(&team(&model)).serve();
    let write = |path| json!([["write", {"path": path, "content": "x"}]]);
    spawn(&service, json!({"agentId": "dev"}), write("in"));
    spawn(&service, json!({"agentId": "dev", "project": "none"}), write("out"));
    spawn(&service, json!({"agentId": "poet"}), write("poem"));
    for path in ["我的 文件/in", "workspaces/dev/out", "workspaces/poet/poem"] {
        assert_eq!(service.home.read(path), "x", "{path}");
    }
}

#[test]
fn the_projects_check_runs_there_unless_the_task_names_another() {
    let model = FakeModel::start(obedient);
    let service = home(&team(&model).set("projects.docs.check", json!("cat a.txt"))).serve();
    let usual = spawn(&service, dev(), json!("Rest"));
    assert!(
        usual.contains("completed, check passed") && usual.contains("first"),
        "{usual}"
    );
    let other = spawn(
        &service,
        json!({"agentId": "dev", "check": "echo other"}),
        json!("Rest"),
    );
    assert!(other.contains("echo other") && !other.contains("first"), "{other}");
}

#[test]
fn nobody_can_make_a_repository_of_a_plain_folder() {
    let model = FakeModel::start(obedient);
    let service = home(&team(&model)).serve();
    let calls = json!([
        ["write", {"path": ".git/config", "content": "x"}],
        ["exec", {"command": "mkdir .git; echo x >.git; ln -s a.txt .git; echo x >HEAD"}],
        ["exec", {"command": "mkdir -p ~/made/.git && echo x >~/made/kept && mv ~/made ."}],
    ]);
    let answer = spawn(&service, dev(), calls);
    assert!(answer.contains("git's own data"), "{answer}");
    for name in [".git", "HEAD", "made/.git"] {
        assert!(
            service.home.path("我的 文件").join(name).symlink_metadata().is_err(),
            "{name}"
        );
    }
    assert_eq!(service.home.read("我的 文件/made/kept"), "x\n");
}

#[test]
fn outside_a_task_a_projects_agent_reads_it_but_not_its_keys_and_changes_nothing() {
    let model = FakeModel::start(obedient);
    let service = home(&team(&model)).serve();
    service.home.write("我的 文件/.env", "KEY=hidden-key");
    let path = |name: &str| service.home.path("我的 文件").join(name);
    let calls = json!([
        ["read", {"path": path("a.txt")}],
        ["read", {"path": path(".env")}],
        ["write", {"path": path("b.txt"), "content": "x"}],
    ]);
    let answer = service.ask("desk", &calls.to_string());
    assert!(
        answer.starts_with("first") && answer.contains("only a task can change"),
        "{answer}"
    );
    assert!(!answer.contains("hidden-key") && !path("b.txt").exists());
    let unlisted = spawn(
        &service,
        json!({"agentId": "poet"}),
        json!([["read", {"path": path("a.txt")}]]),
    );
    assert!(unlisted.contains("outside the workspace"), "{unlisted}");
}

#[test]
fn a_task_that_cannot_be_done_in_a_project_is_refused_with_the_reason() {
    let model = FakeModel::start(obedient);
    let team = team(&model)
        .set("agents.entries.far", json!({"remote": true}))
        .set(
            "agents.entries.program",
            json!({"runtime": {"type": "command", "command": "cat"}}),
        )
        .set("projects.docs.agents", json!(["dev", "far", "program"]))
        .allow("lead", &["*"]);
    let service = home(&team).serve();
    for (arguments, reason) in [
        (json!({"agentId": "dev", "project": "doc"}), "projects: [docs]"),
        (
            json!({"agentId": "poet", "project": "docs"}),
            "projects.docs.agents lists",
        ),
        (
            json!({"agentId": "dev", "review": "poet"}),
            "poet does not work on docs",
        ),
        (json!({"agentId": "far", "project": "docs"}), "runs on another machine"),
        (json!({"agentId": "program", "project": "docs"}), "give it a sandbox"),
    ] {
        let answer = spawn(&service, arguments, json!("Rest"));
        assert!(answer.contains(reason), "{answer}");
    }
    assert_eq!(service.tasks(), [] as [Value; 0]);
}

#[test]
fn guests_get_no_project() {
    use clawcrew::{
        domain::{Access, Reach},
        policy::{ProjectRefusal, may_work_on},
    };
    let config = crate::support::config::parse(r#"{ projects: { docs: { path: "docs", agents: ["main"] } } }"#);
    let work = |reach| {
        let access = Access { operator: false, reach };
        may_work_on(&config, access, &config.agents[0], "docs").err()
    };
    assert_eq!(
        [work(Reach::Team), work(Reach::Guest)],
        [None, Some(ProjectRefusal::Guest)]
    );
}

#[test]
fn without_git_a_task_in_a_repository_fails_and_touches_nothing() {
    let model = FakeModel::start(obedient);
    let home = home(&team(&model)).env("PATH", "/nonexistent");
    home.write("我的 文件/.git/HEAD", "ref: refs/heads/main\n");
    assert!(home.run(&["check"]).ok().contains("Install git"));
    let answer = spawn(&home.serve(), dev(), json!([["write", {"path": "b", "content": "x"}]]));
    assert!(answer.contains("failed") && answer.contains("Install git"), "{answer}");
    assert!(model.requests_to("dev").is_empty());
}

#[test]
fn a_rehearsal_stays_out_of_the_project() {
    let model = FakeModel::start(obedient);
    let home = home(&team(&model).set("projects.docs.check", json!("touch checked")));
    let service = Service::start(&home, &["--rehearse"]);
    service.ask("desk", "Have dev write it");
    let task = &service.tasks()[0];
    assert_eq!([&task["state"], &task["project"]], [&json!("completed"), &Value::Null]);
    assert_eq!(home.path("我的 文件").read_dir().unwrap().count(), 2);
}

#[test]
fn only_a_team_with_projects_hears_of_them() {
    let model = FakeModel::start(|_| Answer::text("Hello"));
    Team::new(&model, &["lead", "dev"]).serve().ask("desk", "Hello");
    home(&team(&model)).serve().ask("desk", "Hello");
    let hears = |request: &Request| {
        let tool = request.tool("sessions_spawn").to_string();
        (tool.contains("project"), request.contains("project"))
    };
    assert_eq!(
        Vec::from_iter(model.requests().iter().map(hears)),
        [(false, false), (true, true)]
    );
}

#[test]
fn check_explains_each_project_and_what_is_wrong_with_it() {
    let model = FakeModel::start(obedient);
    let team = team(&model)
        .set("projects.lost", json!({"path": "nowhere", "agents": ["dve"]}))
        .set("projects.nested", json!({"path": "workspaces/dev", "agents": ["dev"]}));
    let checked = home(&team).run(&["check"]).ok();
    for part in [
        "project docs: [lead, dev] work on",
        "in place, since it is no git repository",
        "nowhere is not a folder",
        "there is no agent \"dve\"",
        "which is the workspace of dev",
    ] {
        assert!(checked.contains(part), "{part} is not in {checked}");
    }
    for (projects, problem) in [
        (r#"{ a: { agents: ["main"] } }"#, "needs a folder"),
        (r#"{ a: { path: "a" } }"#, "needs the agents"),
        (r#"{ "../a": { path: "a", agents: ["main"] } }"#, "Rename it"),
    ] {
        assert!(
            error_in(&format!("{{ projects: {projects} }}"))
                .message
                .contains(problem)
        );
    }
}
