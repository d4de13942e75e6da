//! The course of one history: anything may happen, and then everything must end.

use super::world::{AGENTS, Setup, Topic, World};

/// Each topic, and one in how many histories has it.
const TOPICS: [(Topic, usize); 11] = [
    (Topic::Plans, 2),
    (Topic::Acceptance, 2),
    (Topic::HardToPlease, 2),
    (Topic::Steering, 2),
    (Topic::Questions, 3),
    (Topic::Outages, 4),
    (Topic::Workflows, 5),
    (Topic::Platform, 6),
    (Topic::Invocations, 6),
    (Topic::Background, 4),
    (Topic::Retention, 6),
];

impl World {
    pub fn history(&mut self, seed: u64) {
        self.start(seed);
        self.say();
        self.stir(30..100);
        if self.has(Topic::Retention) {
            // Only a person can keep work open for as long as the store keeps what is finished.
            self.wind_down(false);
            self.sweep();
            self.check();
            self.stir(5..20);
        }
        self.wind_down(true);
        self.crashes = false;
        self.report_commands();
        self.write_notes();
        self.check();
        self.check_finished();
        if self.has(Topic::Retention) {
            self.sweep();
            self.check_emptied();
        }
    }

    fn start(&mut self, seed: u64) {
        self.reset(seed);
        let topics = TOPICS.into_iter().filter(|(_, times)| self.one_in(*times));
        let topics = Vec::from_iter(topics.map(|(topic, _)| topic));
        self.topics = topics;
        let modes = [("followup", 14), ("steer", 40), ("collect", 40), ("interrupt", 40)];
        let (queue_mode, call_budget) = self.pick(&modes).unwrap();
        self.setup = Setup {
            agents: AGENTS.len(),
            queue_mode,
            call_budget,
            has_project: self.one_in(5),
        };
        self.log.push(format!("{:?} {:?}", self.topics, self.setup));
        apply!(self, reaping::reap_orphans());
        self.crashes = true;
    }

    fn stir(&mut self, steps: std::ops::Range<usize>) {
        self.calm = false;
        for _ in 0..self.rng.usize(steps) {
            match self.rng.usize(..150) {
                0..4 => self.say(),
                4..8 => self.pass_time(),
                8..14 => self.cancel_or_retry(),
                14..16 => self.haunt(),
                16..20 => _ = self.answer(),
                20 => self.reconfigure(),
                21 => self.answer_again(),
                22..30 if self.setup.has_project => _ = self.close_worktree(),
                30..42 if self.has(Topic::Steering) => self.steer(),
                42..48 if self.has(Topic::Workflows) => self.start_workflow(),
                48..63 if self.has(Topic::Platform) => self.use_platform(),
                63..68 if self.has(Topic::Invocations) => self.invoke(),
                68..78 if self.has(Topic::Background) => _ = self.report_commands(),
                _ if self.work() => {}
                _ => self.say(),
            }
            if self.one_in(15) {
                self.check();
            }
        }
        self.check();
    }

    /// Whatever has happened, well-behaved runners must be able to finish it, though the service still crashes.
    fn wind_down(&mut self, people_answer: bool) {
        self.calm = true;
        self.log.push("nothing more comes in".into());
        self.remove_schedules();
        let mut steps = 0;
        while self.work()
            || self.close_worktree()
            || self.take_in()
            || self.outwait()
            || people_answer && self.answer()
            || self.deliver()
        {
            steps += 1;
            assert!(steps < 2000, "the work never ends");
            if self.one_in(40) {
                self.check();
            }
        }
    }
}
