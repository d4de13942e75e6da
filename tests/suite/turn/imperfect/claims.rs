//! An agent that says it has handed work over, and has not.

use clawcrew::domain::claims_handover;

use super::*;
use crate::support::model_apis::APIS;

#[test]
fn a_claim_is_told_from_an_offer_a_question_and_a_denial() {
    for claim in [
        "I have handed this to research, and will tell you if it fails.",
        "Sure! I've passed your question on to **Research**.",
        "Delegated to the research agent.",
        "The job has been assigned to research.",
        "I asked research to count them.",
        "I'll have research look at it.",
        "Research is working on it now.",
        "好的，已经交给 research 了，完成后告诉你。",
        "我让research去查了。",
        "已安排「research」处理，请稍等。",
        "任务交给research了。",
        "research 正在处理。",
    ] {
        assert!(claims_handover(claim, "research"), "{claim}");
    }
    for other in [
        "Shall I hand this to research?",
        "I can pass it to research if you like.",
        "If it is urgent, I will send it to research.",
        "I haven't asked research yet.",
        "My research shows that it is 41.",
        "I sent the file to researchers.",
        "You send it to research with /research.",
        "1. Fill in the form. 2. Send it to research.",
        "Forward the invoice to research by Friday.",
        "我觉得你应该请 research 确认。",
        "```\nI asked research\n```",
        "要不要我让 research 去查？",
        "我还没有交给 research。",
        "我可以让 research 去查。",
    ] {
        assert!(!claims_handover(other, "research"), "{other}");
    }
    assert!(claims_handover("已经交给研究员了。", "研究员"));
}

#[test]
fn the_claim_is_not_posted_and_the_agent_then_delegates() {
    for api in APIS {
        let spawn = calls("sessions_spawn", json!({"agentId": "research", "task": "Count"}));
        let after = says("I asked research: 41.");
        let server = saying(api, [says("已交给小研，稍后告诉你。"), spawn, says("41"), after]);
        let team = team_on(api, &server, &["a", "research"]).agent("research", "name", json!("小研"));
        let service = team.serve();
        service.ask("lab", "数一下");
        assert_eq!(service.texts("lab", "reply"), ["I asked research: 41."], "{api:?}");
        assert!(sent(&server, 1).contains("no such task"));
    }
}

#[test]
fn it_is_told_only_once() {
    let model = FakeModel::start(|_| Answer::text("I have handed this to research."));
    Team::new(&model, &["a", "research"]).serve().ask("lab", "Go");
    assert_eq!(model.count(), 2);
}
