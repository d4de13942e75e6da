//! A writer who coordinates and a designer who draws, with the runtime enforcing who does what.

use serde_json::json;

use crate::support::{
    model::{Answer, FakeModel, Request},
    service::*,
};

const DRAW: &str = "sh skills/tu-draw/draw.sh";

fn pair(model: &FakeModel) -> Home {
    let team = Team::new(model, &["writer", "media"])
        .agent("writer", "name", json!("阿文"))
        .agent("writer", "skills", json!({"deny": ["tu-*"]}))
        .agent("media", "name", json!("阿图"))
        .set("skills.entries.tu-draw.env", json!({"DRAW_KEY": "paint-key-2468"}))
        .set(
            "routes",
            json!([{"keywords": ["加急"], "agentId": "media", "notify": "writer"}]),
        );
    let home = team.write();
    home.write(
        "workspaces/media/skills/tu-draw/SKILL.md",
        format!("---\ndescription: 画海报\n---\n运行 {DRAW} 标题"),
    );
    home.write(
        "workspaces/media/skills/tu-draw/draw.sh",
        "test -n \"$DRAW_KEY\" && echo \"<svg>$1</svg>\" > 海报.svg",
    );
    home
}

/// Reads the skill, runs it, and hands back the picture.
fn draw(request: &Request, title: &str) -> Answer {
    assert!(request.system.contains("skills/tu-draw/SKILL.md: 画海报"));
    match request.tool_result() {
        None => Answer::call("read", json!({"path": "skills/tu-draw/SKILL.md"})),
        Some(skill) if skill.contains(DRAW) => Answer::call("exec", json!({"command": format!("{DRAW} {title}")})),
        Some(_) => {
            let summary = format!("{title}海报画好了");
            Answer::call(
                "task_report",
                json!({"status": "completed", "summary": summary, "artifacts": ["海报.svg"]}),
            )
        }
    }
}

/// An agent's daily notes, once they hold `wanted`.
fn notes(home: &Home, agent: &str, wanted: &str) -> String {
    wait_for(&format!("{wanted} in the notes of {agent}"), || {
        let days = std::fs::read_dir(home.path(&format!("workspaces/{agent}/memory"))).ok()?;
        let notes: String = days
            .map(|day| std::fs::read_to_string(day.unwrap().path()).unwrap())
            .collect();
        notes.contains(wanted).then_some(notes)
    })
}

#[test]
fn the_coordinator_cannot_use_the_image_skill_so_it_delegates_reviews_and_delivers() {
    let model = FakeModel::start(|request| match (request.model.as_str(), request.tool_result()) {
        ("media", _) => draw(request, "茶会"),
        _ if request.is_results() => Answer::call("read", json!({"path": "inbox/t1/海报.svg"})),
        (_, Some(picture)) if picture.contains("<svg>茶会</svg>") => Answer::text("海报我审过了，可以发。"),
        (_, Some(_)) => Answer::spawn("media", "画一张茶会海报"),
        (_, None) => Answer::call("read", json!({"path": "skills/tu-draw/SKILL.md"}))
            .and_call("exec", json!({"command": format!("{DRAW} 茶会")}))
            .and_call("exec", json!({"command": "sh ../media/skills/tu-draw/draw.sh 茶会"}))
            .and_call("tu-draw", json!({})),
    });
    let service = pair(&model).serve();
    assert_eq!(
        ask_approving(&service, "给周六的茶会做一张海报"),
        "海报我审过了，可以发。"
    );

    let tried = &model.requests_to("writer")[1];
    assert!(!tried.system.contains("tu-draw"));
    assert_eq!(tried.tool_results().len(), 4);
    for refusal in tried.tool_results() {
        assert!(
            refusal.contains("not allowed to use the skill tu-draw") && refusal.contains("delegate to media"),
            "{refusal}"
        );
    }
    assert!(!service.home.path("workspaces/writer/海报.svg").exists());
    assert!(
        notes(&service.home, "media", "t1 from writer")
            .contains("画一张茶会海报 → completed: 茶会海报画好了 [海报.svg]")
    );
    assert_eq!(notes(&service.home, "writer", "t1 to media").lines().count(), 1);
    assert_eq!(model.count(), 7, "the notes cost no model call");
    assert!(model.requests().iter().all(|request| !request.contains("paint-key")));
    let shown = service.run(&["agents", "show", "media"]).ok();
    assert!(shown.contains("100%"), "{shown}");
}

#[test]
fn an_urgent_request_goes_past_the_coordinator_who_knows_afterwards() {
    let model = FakeModel::start(|request| match (request.model.as_str(), request.tool_result()) {
        ("media", _) => draw(request, "停业"),
        (_, None) => Answer::call("memory_search", json!({"query": "停业的海报"})),
        (_, Some(found)) => Answer::text(found),
    });
    let mut service = pair(&model).serve();
    let explained = service
        .run(&["routing", "debug", "--channel", "web", "--text", "加急：海报"])
        .ok();
    assert!(explained.contains("加急") && explained.contains("media"), "{explained}");
    assert_eq!(ask_approving(&service, "加急：要一张停业通知的海报"), "停业海报画好了");
    assert_eq!(model.requests_to("writer").len(), 0);

    service.restart();
    for agent in ["writer", "media"] {
        assert_eq!(notes(&service.home, agent, "停业海报画好了").lines().count(), 1);
    }
    assert!(
        service
            .ask("lab", "刚才那件事怎么样了？")
            .contains("r1 from ann to media: 加急")
    );
    assert!(model.requests_to("writer")[0].contains("停业海报画好了"));
}

#[test]
fn a_specialist_hands_what_is_not_its_job_to_the_coordinator() {
    let model = FakeModel::start(|request| match request.model.as_str() {
        "media" => Answer::report("out_of_scope", "全年计划要阿文来定"),
        _ => Answer::text("我来排计划。"),
    });
    let service = pair(&model).serve();
    assert_eq!(service.ask("lab", "@阿图 排一下全年的推广计划"), "我来排计划。");
    assert!(model.requests_to("writer")[0].contains("全年的推广计划"));
}

#[test]
fn a_rejected_result_can_be_sent_back_to_the_session_that_made_it() {
    let model = FakeModel::start(|request| match (request.model.as_str(), request.tool_result()) {
        ("media", _) if request.last().contains("换成蓝色") && request.contains("红色版") => {
            Answer::text("蓝色版")
        }
        ("media", _) => Answer::text("红色版"),
        _ if request.is_results() => Answer::text(request.last().lines().last().unwrap()),
        (_, Some(list)) => {
            let key = list.split("sessionKey: ").nth(1).unwrap();
            Answer::call("sessions_send", json!({"sessionKey": key, "message": "换成蓝色"}))
        }
        _ if request.last().contains("不行") => Answer::call("tasks", json!({"action": "list"})),
        _ => Answer::spawn("media", "画海报"),
    });
    let service = pair(&model).serve();
    assert_eq!(service.ask("lab", "做张海报"), "红色版");
    assert_eq!(service.ask("lab", "这个颜色不行"), "蓝色版");
}

/// Asks in a room. Where the kernel cannot confine commands, it approves them.
pub fn ask_approving(service: &Service, text: &str) -> String {
    let accepted = service.say("lab", "ann", text);
    let path = format!("/api/v1/requests/{}", accepted["requestId"].as_str().unwrap());
    wait_for("the answer", || {
        for approval in service.list("/api/v1/approvals") {
            assert!(!clawcrew::sandbox::can_confine(), "{approval}");
            service.say("lab", "ann", &format!("/approve {}", approval["id"].as_str().unwrap()));
        }
        service.get(&path)["answer"].as_str().map(Into::into)
    })
}

#[test]
fn making_up_a_skill_is_no_way_to_the_keys_of_another_agents() {
    use crate::gateway::tool_invocation::{invoke, output};
    let model = FakeModel::answering([]);
    let team = Team::new(&model, &["other", "media", "twin"]).agent("media", "skills", json!(["draw"]));
    let service = team
        .set("skills.entries.draw.env", json!({"DRAW_KEY": "a-key-1357"}))
        .serve();
    let has_key = |agent: &str| {
        let args = json!({"command": "test -n \"$DRAW_KEY\" && echo yes || echo no", "skill": "draw"});
        output(invoke(&service, agent, "exec", args)) == "yes"
    };
    let skill = |agent: &str, text: &str| {
        service
            .home
            .write(&format!("workspaces/{agent}/skills/draw/SKILL.md"), text)
    };
    skill("media", "the real one");
    skill("twin", "the real one");
    assert!(has_key("media") && has_key("twin"));
    skill("other", "made up");
    assert!(has_key("media") && !has_key("other"));
}
