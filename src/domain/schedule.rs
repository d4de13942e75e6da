//! Schedules, and the arithmetic of their slots.

use std::fmt;

use croner::parser::CronParser;
use jiff::{SignedDuration, Span, SpanRelativeTo, civil, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::{AgentId, Origin, Run, ScheduleId, TaskId, Timestamp, is_default, text};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schedule {
    pub id: ScheduleId,
    pub name: String,
    pub when: When,
    /// What each slot starts, as whose task, and for which chat with which rights.
    pub run: Run,
    pub agent: AgentId,
    pub origin: Origin,
    /// The roles in the chat's guild of the person who asked for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub roles: Vec<String>,
    /// None once no slot is left.
    pub next: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub last: Option<TaskId>,
    /// Why the latest slot started nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// With no zone, it follows the config's.
    Cron {
        expression: String,
        zone: Option<String>,
    },
    /// Slots lie a whole number of intervals after `from`, so late ones do not make it drift.
    Every {
        ms: u64,
        from: Timestamp,
    },
    At(Timestamp),
}

/// A time as people and models write it. Exactly one of `cron`, `every` and `at` is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Timing {
    pub cron: Option<String>,
    pub every: Option<String>,
    pub at: Option<String>,
    pub tz: Option<String>,
}

impl Timing {
    /// A time with at least one slot after `now`, or what is wrong with it.
    pub fn resolve(&self, now: Timestamp, home_zone: &TimeZone) -> Result<When, String> {
        let zone = zone(self.tz.as_deref(), home_zone)?;
        let when = match (&self.cron, &self.every, &self.at) {
            (Some(expression), None, None) => When::Cron {
                expression: expression.trim().into(),
                zone: self.tz.clone(),
            },
            (None, Some(every), None) => When::Every {
                ms: interval(every)?,
                from: now,
            },
            (None, None, Some(at)) => When::At(instant(at.trim(), now, &zone)?),
            _ => return Err("give exactly one of cron, every and at".into()),
        };
        when.next(now, home_zone)?
            .map(|_| when.clone())
            .ok_or_else(|| format!("\"{when}\" has no time in the future"))
    }
}

fn zone(name: Option<&str>, home_zone: &TimeZone) -> Result<TimeZone, String> {
    let unknown = |name| format!("there is no time zone \"{name}\": use an IANA name such as Asia/Shanghai");
    name.map_or(Ok(home_zone.clone()), |name| {
        TimeZone::get(name).map_err(|_| unknown(name))
    })
}

fn interval(text: &str) -> Result<u64, String> {
    let length = text
        .trim()
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let ms = length
        .ok()
        .and_then(|length| u64::try_from(length.as_millis()).ok())
        .filter(|ms| *ms >= 1000);
    ms.ok_or_else(|| format!("\"{text}\" is not an interval of a second or more, such as 30s, 10m, 2h or 1d"))
}

fn instant(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, String> {
    let local = || zone.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let delayed = || {
        now.checked_add(SignedDuration::from_millis(interval(text).ok()?.try_into().ok()?))
            .ok()
    };
    let at = text.parse().ok().or_else(local).or_else(delayed);
    at.ok_or_else(|| format!("\"{text}\" is neither a time such as 2030-01-31T09:00 nor a delay such as 20m"))
}

impl When {
    /// The first slot later than `after`.
    pub fn next(&self, after: Timestamp, home_zone: &TimeZone) -> Result<Option<Timestamp>, String> {
        Ok(match self {
            Self::At(at) => Some(*at).filter(|at| *at > after),
            Self::Every { ms, from } => {
                // `from` lies ahead if the clock was wrong then, or is now.
                let passed = after.duration_since(*from).as_millis().div_euclid(i128::from(*ms));
                let offset = i64::try_from((passed + 1) * i128::from(*ms)).ok();
                offset.and_then(|offset| from.checked_add(SignedDuration::from_millis(offset)).ok())
            }
            Self::Cron { expression, zone: name } => {
                let cron = CronParser::builder()
                    .sloppy_ranges(true)
                    .build()
                    .parse(expression)
                    .map_err(|error| {
                        format!("\"{expression}\" is not a cron expression such as \"0 9 * * 1-5\": {error}")
                    })?;
                let second = Timestamp::from_second(after.as_second()).map_err(|error| error.to_string())?;
                let start = second.to_zoned_datetime(zone(name.as_deref(), home_zone)?);
                cron.iter_after(start)
                    .map(|slot| slot.timestamp())
                    .find(|slot| *slot > after)
            }
        })
    }
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cron {
                expression,
                zone: Some(zone),
            } => write!(f, "{expression} ({zone})"),
            Self::Cron { expression, zone: None } => f.write_str(expression),
            Self::Every { ms, .. } => write!(f, "every {}", text::duration(*ms)),
            Self::At(at) => write!(f, "at {at:.0}"),
        }
    }
}

/// What the `cron` tool asks of the ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScheduleAction {
    Add { timing: Timing, run: Box<Run> },
    List,
    Remove(ScheduleId),
    Run(ScheduleId),
}
