//! Tool calls that a model wrote as text, because it or its server got the format wrong.
//!
//! They are never run: a model that quotes a web page would write the same. An answer that shows such a call in code,
//! or names a tag in a sentence, is an answer.

use super::think::Code;
use crate::domain::{ToolSpec, text, without_narration};

/// What the chat templates of open models put before a call. These lists are matched without white space.
const TAGS: &[&str] = &[
    "<tool_call>",                  // Hermes, Qwen, GLM, SmolLM
    "<tool_calls>",                 // Hunyuan, Jamba
    "<tool_use>",                   // learnt from Claude
    "<tool_code>",                  // learnt from Gemini
    "<function_call>",              // Granite
    "<function_calls>",             // learnt from Claude
    "<invokename=",                 // the same, and MiniMax
    "<function=",                   // Llama 3.1, Qwen3-Coder
    "<TOOLCALL>",                   // Nemotron
    "<minimax:tool_call>",          // MiniMax
    "<seed:tool_call>",             // Seed
    "<longcat_tool_call>",          // LongCat
    "<atem:function_calls>",        // Muse
    "<start_function_call>",        // FunctionGemma
    "<|START_ACTION|>",             // Cohere
    "<|open|>tools<|sep|>",         // Kimi K3
    "<|open|>calltool=",            // Kimi K3
    "<|tool_call|>",                // Granite, Phi
    "<|tool_call>",                 // Gemma 4
    "<|tool_call_start|>",          // LFM
    "<|tool_call_begin|>",          // Kimi
    "<|tool_calls_section_begin|>", // Kimi
    "<|python_tag|>",               // Llama 3
    "<|FunctionCallBegin|>",        // Doubao
    "<|channel|>commentary",        // gpt-oss
    "<|start|>assistant",           // gpt-oss
    "<｜tool▁calls▁begin｜>",       // DeepSeek
    "<｜tool▁call▁begin｜>",        // DeepSeek
    "<｜DSML｜",                    // DeepSeek V3.2 and later
    "<｜｜DSML｜｜",                // the same, as its API often leaks it
    "<|DSML|",                      // the same
    "<||DSML||",                    // the same
    "]<]minimax[>[",                // MiniMax M3
    "[TOOL_CALLS]",                 // Mistral
    "[TOOL_CALL]",                  // MiniMax
    "[TOOL_REQUEST]",               // LM Studio
    RESULT_TAG,
];
/// Those templates put it before a result. A model that starts a line with it makes one up.
const RESULT_TAG: &str = "<tool_response>";
/// What follows a tag in a call, unless the tool's name does.
const AFTER_TAG: &[&str] = &[
    "{",
    "[",
    "<",
    "call:",
    "calls>",
    "to=",
    "function",
    "tool_calls",
    "invoke",
];
/// How a call in plain JSON begins.
const JSON_STARTS: &[&str] = &[
    "{\"name\"",
    "{\"tool",
    "{\"function",
    "{\"type\":\"function",
    "{\"arguments\"",
];
const NAME_KEYS: [&str; 4] = ["name", "tool", "tool_name", "function"];
const ARGUMENT_KEYS: [&str; 4] = ["\"arguments\":", "\"parameters\":", "\"args\":", "\"input\":"];
/// Characters that decide whether a call may begin.
const LOOKAHEAD: usize = 100;
/// Each place without a tag costs a pass over the rest of the reply.
const MAX_UNTAGGED: usize = 16;

/// Holds streamed text back from the first place where a call may begin.
pub(super) struct MarkupFilter<'a> {
    tools: &'a [ToolSpec],
    text: String,
    /// Bytes of `text` that have been looked at, and that have been given out.
    scanned: usize,
    shown: usize,
    /// The current line has more than white space.
    mid_line: bool,
    code: Code,
    suspects: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    No,
    /// Too little has come to tell.
    Maybe,
    Yes,
}

impl<'a> MarkupFilter<'a> {
    pub fn new(tools: &'a [ToolSpec]) -> Self {
        Self {
            tools,
            text: String::new(),
            scanned: 0,
            shown: 0,
            mid_line: false,
            code: Code::default(),
            suspects: Vec::new(),
        }
    }

    /// Returns what is now known to be no call.
    pub fn push(&mut self, chunk: &str) -> &str {
        self.text.push_str(chunk);
        self.scan(false);
        let safe = self.suspects.first().copied().unwrap_or(self.scanned);
        &self.text[std::mem::replace(&mut self.shown, safe)..safe]
    }

    pub fn held(&self) -> &str {
        &self.text[self.shown..]
    }

    fn scan(&mut self, ended: bool) {
        while let Some(letter) = self.text[self.scanned..].chars().next() {
            let may_begin = matches!(letter, '<' | '[' | ']') || !self.mid_line && !letter.is_whitespace();
            if may_begin && !self.tools.is_empty() && !self.code.is_open() {
                match self.beginning() {
                    Match::Maybe if !ended => return,
                    Match::Yes => self.suspects.push(self.scanned),
                    Match::Maybe | Match::No => {}
                }
            }
            self.mid_line = letter != '\n' && (self.mid_line || !letter.is_whitespace());
            self.code.push(letter);
            self.scanned += letter.len_utf8();
        }
    }

    /// Whether a call may begin at the next character.
    fn beginning(&self) -> Match {
        let (ahead, beyond) = text::split(&self.text[self.scanned..], LOOKAHEAD);
        let ahead = squeezed(ahead);
        let mut found = starts_with_any(&ahead, TAGS);
        if !self.mid_line {
            let fenced = starts_with_any(
                &ahead,
                &["```json[", "```xml<", "```python[", "```tool_code", "```tool_call"],
            );
            let inner = unfenced(&ahead);
            let call = starts_with_any(inner, JSON_STARTS).max(self.starts_as_function(inner));
            found = found
                .max(fenced.min(Match::Maybe))
                .max(call)
                .max(starts_with_any(inner, TAGS));
            if ahead.starts_with("```tool_c") {
                found = Match::Yes;
            }
        }
        if found == Match::Maybe && !beyond.is_empty() {
            Match::No
        } else {
            found
        }
    }

    /// As in `read(path="a")`.
    fn starts_as_function(&self, text: &str) -> Match {
        let matches = self
            .tools
            .iter()
            .map(|tool| match text.strip_prefix(tool.name.as_str()) {
                Some(rest) => starts_with_any(rest, &["("]),
                None => starts_with_any(text, &[&tool.name]),
            });
        matches.max().unwrap_or(Match::No)
    }
}

/// Where in a whole reply a call that is written as text begins. `cut` says that the reply's end is missing.
pub fn find_written_call(text: &str, tools: &[ToolSpec], cut: bool) -> Option<usize> {
    let mut filter = MarkupFilter::new(tools);
    filter.text = text.into();
    filter.scan(true);
    let mut untagged = 0;
    filter.suspects.into_iter().find(|&at| {
        let (before, rest) = text.split_at(at);
        let ahead = squeezed(text::head(rest, 2 * LOOKAHEAD));
        if let Some((tag, after)) = TAGS.iter().find_map(|tag| Some((tag, ahead.strip_prefix(tag)?))) {
            let names = tools.iter().map(|tool| tool.name.as_str());
            // A sentence may put a tag in quotes, or name it with its closing tag.
            let is_call = names.chain(AFTER_TAG.iter().copied()).any(|it| after.starts_with(it))
                && (!after.starts_with("</") || before.trim().is_empty())
                || *tag == RESULT_TAG && (before.trim().is_empty() || before.ends_with('\n'))
                || tag.ends_with('=') && after.starts_with('"');
            return is_call || after.is_empty() && (cut || before.trim().is_empty());
        }
        untagged += 1;
        untagged <= MAX_UNTAGGED && is_untagged_call(before, &squeezed(rest), tools, cut)
    })
}

/// JSON, a function or a code block. These are common in answers, so what stands around them counts too.
fn is_untagged_call(before: &str, rest: &str, tools: &[ToolSpec], cut: bool) -> bool {
    let stands_alone = || without_narration(before).is_empty();
    let inner = unfenced(rest);
    let is_fenced = rest.starts_with("```");
    if rest.starts_with("```tool_c") {
        return true;
    }
    if is_fenced && !((cut || rest.ends_with("```")) && stands_alone()) {
        return false;
    }
    if starts_with_any(inner, JSON_STARTS) == Match::Yes {
        let names = |tool: &ToolSpec| {
            let named = |key: &&str| inner.contains(&format!("\"{key}\":\"{}\"", tool.name));
            NAME_KEYS.iter().any(named)
        };
        // A tool's definition has a description before its parameters.
        let arguments = ARGUMENT_KEYS.iter().filter_map(|key| inner.find(key)).min();
        let has_arguments = arguments.is_some_and(|at| !inner[..at].contains("\"description\":"));
        return has_arguments
            && (is_fenced || cut || rest.ends_with(['}', ']']) || stands_alone())
            && tools.iter().any(names);
    }
    let takes_a_named_argument = |tool: &ToolSpec| {
        let arguments = inner
            .strip_prefix(tool.name.as_str())
            .and_then(|it| it.strip_prefix('('));
        let name = arguments.and_then(|it| it.split_once('=')).map(|(name, _)| name);
        name.is_some_and(|name| tool.parameters["properties"].get(name).is_some())
    };
    let is_closed = cut || inner.trim_end_matches(['`', ']']).ends_with(')');
    starts_with_any(inner, TAGS) == Match::Yes
        || is_closed && tools.iter().any(takes_a_named_argument) && stands_alone()
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect()
}

/// Without the fence and the bracket that may open a list of calls.
fn unfenced(text: &str) -> &str {
    let fences = ["```json", "```xml", "```python", "```"];
    let text = fences.iter().find_map(|it| text.strip_prefix(it)).unwrap_or(text);
    match text.strip_prefix('[') {
        Some(rest) if !rest.starts_with("TOOL_") => rest,
        _ => text,
    }
}

fn starts_with_any(text: &str, starts: &[&str]) -> Match {
    if starts.iter().any(|start| text.starts_with(start)) {
        Match::Yes
    } else if starts.iter().any(|start| start.starts_with(text)) {
        Match::Maybe
    } else {
        Match::No
    }
}
