//! What follows `/save` and `/hub`.

use serde::{Deserialize, Serialize};

use super::{board::is_markdown, file_name};
use crate::{
    domain::{AgentId, Notice},
    notices::HubNotice,
};

const MAX_ROUNDS: u32 = 10;
const MAX_SEATS: usize = 12;
/// What people type after a file's name.
const PAUSES: [char; 7] = [',', ':', ';', '，', '：', '；', '、'];
const ARROWS: [&str; 2] = ["→", "->"];

#[derive(Clone, Debug, PartialEq)]
pub enum HubCommand {
    /// One turn of one agent. `files` is `*` for all.
    Ask {
        agent: Option<AgentId>,
        files: Vec<String>,
        save: Option<String>,
        prompt: String,
    },
    Play {
        template: Template,
        seats: Vec<Seat>,
        rounds: u32,
        files: Vec<String>,
        prompt: String,
    },
    Help,
    List,
    Show(String),
    Clear,
    Restore,
    /// What saving the file starts from now on.
    Trigger(String, Option<Next>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Template {
    Pipe,
    Debate,
    Review,
    Relay,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Seat {
    pub agent: AgentId,
    pub role: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Next {
    Agent {
        agent: AgentId,
        save: Option<String>,
        prompt: String,
    },
    Workflow(String),
}

/// Finds an agent by what a person calls it, or says why there is none.
pub type Resolve<'a> = &'a dyn Fn(&str) -> Result<AgentId, Notice>;

impl HubCommand {
    pub fn parse_save(text: &str, resolve: Resolve<'_>) -> Result<Self, Notice> {
        let mut words = Words { rest: text, resolve };
        let before = words.mention()?;
        let save = Some(words.file_name()?);
        let agent = words.mention()?.or(before);
        // `/save b.md /hub a.md …` reads one file and saves another.
        let files = if words.keyword("/hub") {
            or_all(words.files()?)
        } else {
            Vec::new()
        };
        Ok(Self::Ask {
            agent: words.mention()?.or(agent),
            files,
            save,
            prompt: words.prompt()?,
        })
    }

    pub fn parse_hub(text: &str, resolve: Resolve<'_>) -> Result<Self, Notice> {
        let mut words = Words { rest: text, resolve };
        match Vec::from_iter(text.split_whitespace().take(3))[..] {
            [] | ["help"] => return Ok(Self::Help),
            ["ls" | "list"] => return Ok(Self::List),
            ["clear"] => return Ok(Self::Clear),
            ["restore"] => return Ok(Self::Restore),
            ["show" | "cat", file] => return Ok(Self::Show(named(file)?)),
            ["off", file] => return Ok(Self::Trigger(named(file)?, None)),
            ["on", _, third] if third == "run" || third.starts_with('@') => return words.trigger(),
            _ => {}
        }
        if let Some(play) = words.clone().play()? {
            return Ok(play);
        }
        let before = words.mention()?;
        let files = or_all(words.files()?);
        Ok(Self::Ask {
            agent: words.mention()?.or(before),
            files,
            save: None,
            prompt: words.prompt()?,
        })
    }
}

fn named(file: &str) -> Result<String, Notice> {
    Ok(file_name(file)?)
}

fn with_usage(mistake: HubNotice) -> Notice {
    Notice::lines([mistake, HubNotice::Usage])
}

fn or_all(files: Vec<String>) -> Vec<String> {
    if files.is_empty() { vec!["*".into()] } else { files }
}

#[derive(Clone)]
struct Words<'a> {
    rest: &'a str,
    resolve: Resolve<'a>,
}

impl<'a> Words<'a> {
    /// Takes the next word if `read` makes something of it. An arrow ends a word, as a space does.
    fn next_as<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let text = self.rest.trim_start();
        let word = text.split(char::is_whitespace).next()?;
        let end = ARROWS
            .iter()
            .filter_map(|arrow| word.find(arrow))
            .min()
            .unwrap_or(word.len());
        let (word, rest) = text.split_at(end);
        let value = read(Some(word).filter(|word| !word.is_empty())?)?;
        self.rest = rest;
        Some(value)
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.next_as(|word| (word == keyword).then_some(())).is_some()
    }

    fn arrow(&mut self) -> bool {
        let after = ARROWS
            .iter()
            .find_map(|arrow| self.rest.trim_start().strip_prefix(arrow));
        after.map(|rest| self.rest = rest).is_some()
    }

    fn mention(&mut self) -> Result<Option<AgentId>, Notice> {
        self.next_as(|word| word.strip_prefix('@'))
            .map(self.resolve)
            .transpose()
    }

    fn file_name(&mut self) -> Result<String, Notice> {
        named(
            self.markdown_name()
                .or_else(|| self.next_as(Some))
                .ok_or_else(|| with_usage(HubNotice::NameAFile))?,
        )
    }

    fn files(&mut self) -> Result<Vec<String>, Notice> {
        std::iter::from_fn(|| self.markdown_name().map(named)).collect()
    }

    /// Takes `FILE.md`, and a comma or the like after it. Mistaking that for the prompt would share every file.
    fn markdown_name(&mut self) -> Option<&'a str> {
        let text = self.rest.trim_start();
        match text.split_at(
            text.find(|c: char| c.is_whitespace() || PAUSES.contains(&c))
                .unwrap_or(text.len()),
        ) {
            (name, rest) if is_markdown(name) => {
                self.rest = rest.trim_start_matches(PAUSES);
                Some(name)
            }
            _ => self.next_as(|word| is_markdown(word).then_some(word)),
        }
    }

    fn prompt(&self) -> Result<String, Notice> {
        let prompt = self.rest.trim();
        if prompt.is_empty() {
            Err(with_usage(HubNotice::SayWhatToDo))
        } else {
            Ok(prompt.into())
        }
    }

    fn trigger(&mut self) -> Result<HubCommand, Notice> {
        self.keyword("on");
        let file = self.file_name()?;
        let next = match self.mention()? {
            Some(agent) => {
                let save = self.next_as(|word| word.strip_prefix("save=")).map(named).transpose()?;
                Next::Agent {
                    agent,
                    save,
                    prompt: self.prompt()?,
                }
            }
            None => {
                self.keyword("run");
                Next::Workflow(self.next_as(Some).ok_or(HubNotice::NameAWorkflow)?.into())
            }
        };
        Ok(HubCommand::Trigger(file, Some(next)))
    }

    /// None if the words are an ordinary prompt, such as "review the plan".
    fn play(&mut self) -> Result<Option<HubCommand>, Notice> {
        let template = self.next_as(|word| match word {
            "pipe" | "管道" => Some(Template::Pipe),
            "debate" | "辩论" => Some(Template::Debate),
            "review" | "评审" => Some(Template::Review),
            "relay" | "接力" => Some(Template::Relay),
            _ => None,
        });
        let Some(template) = template else { return Ok(None) };
        let marked = self.rest.trim_start().starts_with('@');
        let seats = self.seats(template, marked)?;
        match (template, seats.len()) {
            (Template::Debate, 3) | (Template::Pipe | Template::Review | Template::Relay, 2..=MAX_SEATS) => {}
            (_, 0 | 1) if !marked && template != Template::Pipe => return Ok(None),
            (Template::Debate, _) => {
                return Err(HubNotice::DebateTakesThree.into());
            }
            _ => return Err(with_usage(HubNotice::NameAgents { most: MAX_SEATS })),
        }
        let rounds = match self.next_as(|word| word.strip_prefix("rounds=")) {
            Some(count) => count.parse().ok().filter(|count| (1..=MAX_ROUNDS).contains(count)),
            None => Some(if template == Template::Debate { 2 } else { 1 }),
        };
        let rounds = rounds.ok_or(HubNotice::BadRounds { most: MAX_ROUNDS })?;
        Ok(Some(HubCommand::Play {
            template,
            seats,
            rounds,
            files: self.files()?,
            prompt: self.prompt()?,
        }))
    }

    fn seats(&mut self, template: Template, marked: bool) -> Result<Vec<Seat>, Notice> {
        let (mut seats, resolve) = (Vec::new(), self.resolve);
        let seat = |word: &str| -> Result<Seat, Notice> {
            let (name, role) = word
                .split_once([':', '：'])
                .map_or((word, None), |(name, role)| (name, Some(role)));
            let role = role.filter(|role| !role.is_empty()).map(String::from);
            Ok(Seat {
                agent: resolve(name.trim_start_matches('@'))?,
                role,
            })
        };
        while seats.len() <= MAX_SEATS && (template != Template::Debate || seats.len() < 3) {
            // After an arrow or an `@` the word must be an agent. A bare word may as well start the prompt.
            let next = match (self.arrow(), template) {
                (true, _) => self.next_as(|word| Some(seat(word))),
                (false, Template::Pipe) => self.next_as(|word| seats.is_empty().then(|| seat(word))),
                (false, _) if marked => self.next_as(|word| word.starts_with('@').then(|| seat(word))),
                (false, _) => self.next_as(|word| seat(word).ok().map(Ok)),
            };
            match next {
                Some(next) => seats.push(next?),
                None => break,
            }
        }
        Ok(seats)
    }
}
