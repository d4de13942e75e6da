//! `repair` and `prune`

use std::fmt::Display;

use rustix::{fs::Mode, process::umask};

use super::{Context, Failure, Result};
use crate::{
    backup::{self, BackupError, Repaired},
    domain::text::size,
    gateway::prune::PruneRequest,
    ledger::RowRepairs,
    runtime::{Amount, Freed},
    store::StoreError,
};

/// Ids in one line for people. `--json` has them all.
const LISTED: usize = 200;
/// The same for what takes a line each.
const LINES: usize = 10;

#[derive(clap::Args)]
pub struct PruneArgs {
    /// Only say what would be freed
    #[arg(long)]
    dry_run: bool,
    /// How long ago work must have ended, in place of store.retentionDays
    #[arg(long, value_name = "DAYS")]
    days: Option<f64>,
}

pub fn repair(cx: &Context) -> Result {
    // sled has no setting for the mode of its files.
    umask(Mode::RWXG | Mode::RWXO);
    let repaired = backup::repair(&cx.config()?).map_err(|error| match error {
        BackupError::Store(StoreError::Locked(_)) => Failure::failed(format!("{error}: stop the service first")),
        other => other.into(),
    })?;
    cx.show(&repaired, describe)
}

fn describe(repaired: &Repaired) -> String {
    let Repaired {
        damage,
        rows,
        restored,
        mended,
        gone_files,
        partial_volumes,
        set_aside,
    } = repaired;
    if damage.is_empty() {
        return "The store, its files and the archive are whole. Nothing was changed.".into();
    }
    let mut lines = first_lines(damage, |damage| format!("Damaged: {damage}."));
    lines.extend(rows.map(|rows| format!("Built the store anew, with {rows} rows.")));
    lines.extend(first_lines(restored, |path| {
        format!("Restored {} from a backup.", path.display())
    }));
    if let Some(mended) = mended {
        let RowRepairs {
            recovered_steps: steps, ..
        } = mended;
        lines.push("Some of the store's changes are lost.".into());
        lines.extend((*steps > 0).then(|| format!("Steps taken from transcripts: {steps}")));
        lines.extend(list(
            "Requests put together from what was left",
            &mended.recovered_requests,
        ));
        lines.extend(list("Tasks taken from tasks.jsonl", &mended.recovered_tasks));
        lines.extend(list(
            "Open requests that were ended, with a notice to their chats",
            &mended.ended_requests,
        ));
        lines.extend(list(
            "Open tasks that were ended, and can be retried",
            &mended.ended_tasks,
        ));
        lines.extend(list("Requests that are gone", &mended.gone_requests));
        lines.extend(list("Tasks that are gone", &mended.gone_tasks));
        lines.push(
            "Recent messages may be gone too. Check `cron list` and `pairing list`: a late change may be undone."
                .into(),
        );
    }
    lines.extend(list("Pinned files that are gone", gone_files));
    lines.extend(first_lines(partial_volumes, |path| {
        format!("Lines of {} may be gone or changed.", path.display())
    }));
    if mended.is_none() && gone_files.is_empty() && partial_volumes.is_empty() {
        lines.push("Nothing is lost. Open work goes on at the next start.".into());
    }
    lines.extend(
        set_aside
            .iter()
            .map(|path| format!("The damaged files are in {}.", path.display())),
    );
    lines.join("\n")
}

fn first_lines<T>(all: &[T], line: impl Fn(&T) -> String) -> Vec<String> {
    let more = (all.len() > LINES).then(|| format!("  and {} more", all.len() - LINES));
    all.iter().take(LINES).map(line).chain(more).collect()
}

fn list(title: &str, ids: &[impl Display]) -> Option<String> {
    let shown = Vec::from_iter(ids.iter().take(LISTED).map(ToString::to_string)).join(", ");
    let more = if ids.len() > LISTED {
        format!(" and {} more", ids.len() - LISTED)
    } else {
        String::new()
    };
    (!ids.is_empty()).then(|| format!("{title}: {shown}{more}"))
}

pub async fn prune(cx: &Context, PruneArgs { dry_run, days }: PruneArgs) -> Result {
    if days.is_some_and(|days| !days.is_finite() || days < 0.0) {
        return Err(Failure::invalid("--days must be a number, 0 or more"));
    }
    let freed: Freed = cx.post("/api/v1/prune", &PruneRequest { dry_run, days }).await?;
    cx.show(&freed, |freed| {
        let (archived, frees) = if dry_run {
            ("Would archive", "Would free about")
        } else {
            ("Archived", "Freed")
        };
        let mut lines = vec![
            format!(
                "{archived} {} rows of work that ended before {:.0}.",
                freed.archived_rows, freed.before
            ),
            format!("{frees} {}.", size(freed.bytes())),
        ];
        for (what, Amount { files, bytes }) in [
            ("pinned files", freed.pinned_files),
            ("copies in inbox/", freed.inbox_copies),
            ("files in outbox/", freed.output_files),
            ("transcripts", freed.transcripts),
            ("cached files", freed.cache),
            ("files in the HOME of guests' commands", freed.command_homes),
        ] {
            lines.extend((files + bytes > 0).then(|| format!("  {what}: {files} ({})", size(bytes))));
        }
        lines
            .extend((freed.store_bytes > 0).then(|| format!("  spare room in the store: {}", size(freed.store_bytes))));
        lines.join("\n")
    })
}
