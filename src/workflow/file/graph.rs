//! A workflow's steps and what flows between them.

use std::{collections::HashMap, fmt::Write};

use serde::Serialize;

use super::{Step, Work, Workflow};
use crate::{
    domain::text,
    workflow::lang::reference::{Reference, Scope},
};

#[derive(Debug, Default, Serialize)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

#[derive(Debug, Serialize)]
pub struct Node {
    pub id: String,
    pub kind: &'static str,
    pub detail: String,
    /// It waits for a person.
    pub gate: bool,
    /// The index of the step that holds it.
    pub parent: Option<usize>,
}

/// Its ends are indexes, because steps in different loops may share an id.
#[derive(Debug, Serialize)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub label: String,
    /// It carries a value, not the order of steps.
    pub data: bool,
}

impl Workflow {
    pub fn graph(&self, scope: &Scope) -> Graph {
        let mut builder = Builder {
            graph: Graph::default(),
            indexes: HashMap::new(),
            scope,
        };
        builder.chain(&self.steps, None, Vec::new());
        builder.graph
    }
}

struct Builder<'a> {
    graph: Graph,
    indexes: HashMap<&'a str, usize>,
    scope: &'a Scope,
}

impl<'a> Builder<'a> {
    /// Adds steps that follow the nodes `before`, and returns the nodes that they end with.
    fn chain(&mut self, steps: &'a [Step], parent: Option<usize>, mut before: Vec<usize>) -> Vec<usize> {
        for step in steps {
            let to = self.graph.nodes.len();
            let gate = step.approval.is_some() || matches!(step.work, Work::Input { .. });
            let detail = text::one_line(&self.scope.fill(&detail(step)), 80);
            self.graph.nodes.push(Node {
                id: step.id.clone(),
                kind: step.kind(),
                detail,
                gate,
                parent,
            });
            let label = step
                .when
                .as_ref()
                .map(|when| format!("when {}", text::one_line(&when.text, 70)));
            for from in before {
                self.graph.edges.push(Edge {
                    from,
                    to,
                    label: label.clone().unwrap_or_default(),
                    data: false,
                });
            }
            self.inputs(step, to);
            self.indexes.insert(&step.id, to);
            before = self.inside(step, to);
        }
        before
    }

    fn inputs(&mut self, step: &Step, to: usize) {
        let items = if let Work::ForEach(each) = &step.work {
            Some(each.items.as_str())
        } else {
            None
        };
        let stdin = step.stdin.as_ref().and_then(|stdin| stdin.as_str());
        for (label, text) in [("stdin", stdin), ("for_each", items)] {
            for reference in text.into_iter().flat_map(Reference::all) {
                if let Reference::Step { id, .. } = reference
                    && let Some(&from) = self.indexes.get(id)
                {
                    self.graph.edges.push(Edge {
                        from,
                        to,
                        label: label.into(),
                        data: true,
                    });
                }
            }
        }
    }

    fn inside(&mut self, step: &'a Step, at: usize) -> Vec<usize> {
        if let Work::Parallel { branches, .. } = &step.work {
            return branches
                .chunks(1)
                .flat_map(|branch| self.chain(branch, Some(at), vec![at]))
                .collect();
        }
        let ends = self.chain(step.children(), Some(at), vec![at]);
        let again = ends.iter().filter(|end| **end != at);
        self.graph.edges.extend(again.map(|&from| Edge {
            from,
            to: at,
            label: "again".into(),
            data: false,
        }));
        ends
    }
}

fn detail(step: &Step) -> String {
    match &step.work {
        Work::Nothing => step
            .approval
            .as_ref()
            .and_then(|gate| gate.prompt.clone())
            .unwrap_or_default(),
        Work::Shell(text) | Work::Input { prompt: text, .. } | Work::Workflow { path: text, .. } => text.clone(),
        Work::Pipeline(stages) => Vec::from_iter(stages.iter().map(|stage| stage.name)).join(" | "),
        Work::Agent(agent) => format!("@{} {}", agent.agent, agent.task),
        Work::Parallel { any, .. } => format!("wait for {}", if *any { "any" } else { "all" }),
        Work::ForEach(each) => each.items.clone(),
        Work::Loop { until, max, .. } => format!("up to {max} rounds, until {}", until.text),
    }
}

impl Graph {
    /// Nodes are numbered, because an id such as `end` or `审查` is not safe as a Mermaid name.
    pub fn mermaid(&self) -> String {
        let mut out = String::from("flowchart TD\n");
        for (index, node) in self.nodes.iter().enumerate() {
            let (open, close) = if node.gate { ('{', '}') } else { ('[', ']') };
            let detail = format!("{}: {}", node.kind, node.detail);
            let label = format!("{}<br/>{}", escape(&node.id), escape(detail.trim_end_matches(": ")));
            let _ = writeln!(out, "  s{index}{open}\"{label}\"{close}");
        }
        for Edge { from, to, label, data } in &self.edges {
            let label = if label.is_empty() {
                String::new()
            } else {
                format!("|\"{}\"|", escape(label))
            };
            let _ = writeln!(out, "  s{from} {}{label} s{to}", if *data { "-.->" } else { "-->" });
        }
        out
    }
}

/// Mermaid reads `#34;` as the character with that code.
fn escape(text: &str) -> String {
    let special = |c: char| "\"#&<>|`$\\%".contains(c) || c.is_control();
    text.chars()
        .map(|c| {
            if special(c) {
                format!("#{};", c as u32)
            } else {
                c.into()
            }
        })
        .collect()
}
