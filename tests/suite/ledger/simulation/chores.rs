//! What the service does by itself: timers, reloads, background commands, worktrees, notes and retention.

use clawcrew::{
    domain::*,
    ledger::{Sweep, retention},
    store::{Volume, tables::*},
};

use super::world::{AGENTS, REMOTE, World};

/// After this a question is asked again.
const OVER_A_DAY_MS: u64 = 25 * 3600 * 1000;

impl World {
    pub fn pass_time(&mut self) {
        let usual = self.pick(&[900, 900, 3000, 130_000]).unwrap();
        let passed = if self.upsets(10) { OVER_A_DAY_MS } else { usual };
        self.uptime += passed;
        self.log.push(format!("{passed} ms pass"));
        apply!(self, reaping::fire_timers());
        if !self.all(&SLOTS).is_empty() {
            apply!(self, schedules::fire_schedules());
        }
    }

    /// Lets time pass. False if nothing waits for a provider, a run's timer or a command.
    pub fn outwait(&mut self) -> bool {
        let sleeps = self.all(&TIMERS).iter().any(|(_, it)| matches!(it, Timer::Wake(_)));
        let waits = sleeps || !self.all(&WAITERS).is_empty() || self.report_commands();
        if waits {
            self.pass_time();
        }
        waits
    }

    /// As at a start or a reload, perhaps without the last agent.
    pub fn reconfigure(&mut self) {
        self.setup.agents = AGENTS.len() - self.rng.usize(..2);
        self.log.push(format!("{} agents", self.setup.agents));
        while apply!(self, reaping::reap_orphans()).is_none() {}
        apply!(self, outages::probe_now(None));
        apply!(self, questions::catch_up());
    }

    /// Says which background commands have ended. False if none was running.
    pub fn report_commands(&mut self) -> bool {
        let keys = self.all(&BACKGROUND);
        if keys.is_empty() {
            return false;
        }
        let mut rows = Vec::new();
        for key in keys {
            let session = SESSIONS.get(&self.store, &key).unwrap();
            rows.extend(
                session
                    .into_iter()
                    .flat_map(|it| it.background)
                    .map(|row| (key.clone(), row)),
            );
        }
        rows.sort_by_key(|(_, row)| row.id.number);
        let host = self.host;
        let mut jobs = Vec::new();
        for (session, row) in rows.iter().filter(|(_, row)| row.id.host == host) {
            let ends = self.calm || self.rng.bool();
            jobs.push(JobReport {
                session: session.clone(),
                job: row.job,
                endings: Vec::from_iter(ends.then(|| (row.id.number, format!("{} ended", row.id)))),
            });
        }
        let report = HostReport { host, jobs };
        apply!(self, background::apply_host_report(&report, None));
        apply!(self, background::sweep_background(&report));
        rows.iter().any(|(_, row)| row.ending.is_none())
    }

    /// Commits an ended task's work and removes its worktree. False if none is left to.
    pub fn close_worktree(&mut self) -> bool {
        let ids = self.all(&WORKTREE_TASKS);
        let tasks = ids.iter().map(|id| TASKS.need(&self.store, id).unwrap());
        let Some(task) = tasks.filter(|task| !task.state.is_open()).min_by_key(|task| task.id) else {
            return false;
        };
        let name = task.project.unwrap().worktree.name;
        let changes = Changes {
            in_repository: true,
            branch: Some(name.clone()),
            changed: self.rng.bool(),
            ..Changes::default()
        };
        self.log.push(format!("about {}", task.id));
        let is_recorded = apply!(self, projects::record_changes(task.id, changes)).is_some();
        if is_recorded && apply!(self, projects::is_last_in(&name, task.id)) == Some(true) {
            apply!(self, projects::forget(&name, task.id));
        }
        true
    }

    pub fn write_notes(&mut self) {
        let here = Vec::from_iter(self.all(&MEMOS).iter().map(|memo| memo.number));
        apply!(self, memos::forget_memos(&here));
        let there = Vec::from_iter(self.all(&REMOTE_MEMOS).iter().map(|(_, memo)| memo.number));
        apply!(self, memos::forget_remote_memos(&REMOTE.into(), &there));
    }

    /// Archives all that is finished, as if a whole period of retention had passed.
    pub fn sweep(&mut self) {
        self.witness.swept = true;
        self.zombies.clear();
        let event = COUNTERS.need(&self.store, &()).unwrap().event;
        apply!(self, retention::mirrored(event));
        let by_the_clock = apply!(self, retention::retention_cutoff());
        self.uptime += 1;
        let cutoff = self.now();
        assert!(by_the_clock.is_none_or(|it| it < cutoff), "the present is never old");
        let mut next = Some(Sweep::START);
        while let Some(sweep) = next {
            let page = retention::expired(&self.begin(), &sweep, cutoff).unwrap();
            if let Some(row) = page.kept.first() {
                apply!(self, retention::record_volumes(vec![Volume::of(&row.key)]));
            }
            apply!(self, retention::remove_expired(&sweep, cutoff, &page.kept));
            next = page.next;
        }
    }
}
