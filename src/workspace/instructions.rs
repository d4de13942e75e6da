//! The workspace's share of the system prompt.

use std::{fmt, path::Path};

use serde::Serialize;

use super::{Folder, Result, Workspace, WorkspaceError, bounds::Spot, pages::first_characters};
use crate::{
    domain::text,
    prompts::{Page, page},
};

pub(super) const PUBLIC_FILES: [&str; 4] = ["AGENTS.md", "SOUL.md", "TOOLS.md", "IDENTITY.md"];
pub(super) const PRIVATE_FILES: [&str; 2] = ["USER.md", "MEMORY.md"];
pub(super) const MAX_FILE_CHARS: usize = 20_000;
/// Of a MEMORY.md that is longer than that: how much of its start is shown, and how far it is read for its end.
const MEMORY_START_CHARS: usize = 8_000;
const MAX_MEMORY_CHARS: usize = 4_000_000;
const MEMORY_WORDS: Page = page!("memory");
const MAX_LISTED_SKILLS: usize = 150;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct InstructionPart {
    /// A file's name, `Projects` or `Skills`.
    pub name: &'static str,
    pub text: String,
}

impl fmt::Display for InstructionPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "# {}\n{}", self.name, self.text)
    }
}

impl Workspace {
    /// The same bytes for as long as the files stay the same, so that providers can cache them.
    pub fn instructions(&self) -> Result<String> {
        let parts = self.instruction_parts()?.into_iter().map(|part| part.to_string());
        Ok(parts.collect::<Vec<_>>().join("\n\n"))
    }

    pub fn instruction_parts(&self) -> Result<Vec<InstructionPart>> {
        // What is known about people is private, so a guest chat or a rehearsal has its own.
        let public = PUBLIC_FILES.map(|name| (&self.0.own, name));
        let private = PRIVATE_FILES
            .into_iter()
            .filter(|name| self.0.shows_memory || *name != "MEMORY.md");
        let mut parts = Vec::new();
        for (folder, name) in public.into_iter().chain(private.map(|name| (self.folder(), name))) {
            let text = match self.instruction_file(folder, name) {
                Ok(text) => text,
                Err(error) if error.is_not_found() => continue,
                // Any member can spoil MEMORY.md, and must not stop the agent by that.
                Err(error @ WorkspaceError::Io { .. }) if name != "MEMORY.md" => return Err(error),
                Err(refusal) => format!("[not loaded: {refusal}]"),
            };
            parts.push(InstructionPart { name, text });
        }
        parts.push(InstructionPart {
            name: "Projects",
            text: self.project_lines(),
        });
        parts.push(InstructionPart {
            name: "Skills",
            text: self.skill_lines(),
        });
        parts.retain(|part| !part.text.is_empty());
        Ok(parts)
    }

    pub(super) fn instruction_file(&self, folder: &Folder, name: &str) -> Result<String> {
        let mut spot = Spot {
            folder: folder.clone(),
            path: name.into(),
            shown: name.into(),
        };
        let found = folder.dir.symlink_metadata(name).inspect_err(|_| self.saw(&spot, None));
        if found.map_err(spot.error())?.is_symlink() {
            spot = self.visible(Spot::new(folder, Path::new(name), name)?)?;
        }
        let (file, metadata) = spot.open()?;
        let (text, more) = first_characters(file, MAX_FILE_CHARS).map_err(spot.error())?;
        // Whoever replaces a file that was cut must first have read the rest.
        if !more {
            self.saw(&spot, Some((&metadata).into()));
        }
        if more && name == "MEMORY.md" {
            let (all, more) = first_characters(spot.open()?.0, MAX_MEMORY_CHARS).map_err(spot.error())?;
            return Ok(both_ends(&all, more));
        }
        let note = if more {
            format!("\n[cut here: the rest of {name} starts at offset {MAX_FILE_CHARS}]")
        } else {
            "".into()
        };
        Ok(format!("{}{note}", text.trim()))
    }

    fn skill_lines(&self) -> String {
        let mut listed = self.skills().iter().filter(|skill| skill.is_offered());
        let lines = listed.by_ref().take(MAX_LISTED_SKILLS);
        let mut lines: Vec<_> = lines
            .map(|skill| format!("- {}: {}", self.display(&skill.file()), skill.summary()))
            .collect();
        if !lines.is_empty() {
            lines.insert(0, page!("files").part("read a skill first").into());
        }
        if let more @ 1.. = listed.count() {
            lines.push(page!("files").fill("more skills", &[("more", &more)]));
        }
        lines.join("\n")
    }

    /// The shortest spelling of `path` that file tools and commands both understand.
    pub fn display(&self, path: &Path) -> String {
        path.strip_prefix(self.working_folder())
            .unwrap_or(path)
            .display()
            .to_string()
    }
}

/// The start of a long MEMORY.md, where its oldest rules are, and its end, where new facts go. Each is cut between
/// lines, unless a line is so long that it would cost much.
fn both_ends(memory: &str, has_more: bool) -> String {
    let is_short = |part: &str| part.chars().count() < MEMORY_START_CHARS / 8;
    let (start, rest) = text::split(memory, MEMORY_START_CHARS);
    let left_out = rest.chars().count().saturating_sub(MAX_FILE_CHARS - MEMORY_START_CHARS);
    if left_out == 0 {
        return memory.trim().into();
    }
    let start = start
        .rsplit_once('\n')
        .filter(|(_, cut)| is_short(cut))
        .map_or(start, |(lines, _)| lines);
    let end = text::split(rest, left_out).1;
    let end = end
        .split_once('\n')
        .filter(|(cut, _)| is_short(cut))
        .map_or(end, |(_, lines)| lines);
    let (part, end) = if has_more { ("too long", "") } else { ("left out", end) };
    let note = MEMORY_WORDS.fill(part, &[("limit", &MAX_FILE_CHARS), ("offset", &start.chars().count())]);
    format!("{start}\n{note}\n{end}").trim().into()
}
