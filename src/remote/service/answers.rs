//! The answer to each call. Only the subject says who calls: NATS lets none but the agent's workers use it. Whatever a
//! message says is checked against that agent's leases.

use std::{collections::HashSet, fmt::Display, sync::Arc, time::Instant};

use async_nats::{HeaderMap, Message, Subject};
use bytes::Bytes;

use super::Broker;
use crate::{
    config::{Glob, NameList, NameRule},
    domain::*,
    ledger::{self, LedgerError, Numbered, Unread},
    policy,
    remote::{LinkError, link::Link, protocol::*},
    search::{Lookup, Recalled},
    store::{
        StoreError,
        tables::{JOURNAL, Memo, REMOTE_MEMOS, SESSIONS},
    },
    tools::MemorySearch,
    turn::prompt,
};

/// Lines for an agent's notes in one answer.
const MEMOS_AT_ONCE: usize = 500;
/// Starts the reply subject that NATS makes up for a call from another account.
const TO_OTHER_ACCOUNT: &str = "_R_.";
/// They would run commands on the service's machine.
const LOCAL_TOOLS: [&str; 2] = ["workflow", "cron"];

impl From<LedgerError> for Denial {
    fn from(error: LedgerError) -> Self {
        if matches!(error, LedgerError::Stale) {
            Self::Over
        } else {
            failed(error)
        }
    }
}

impl From<StoreError> for Denial {
    fn from(error: StoreError) -> Self {
        failed(error)
    }
}

impl From<LinkError> for Denial {
    fn from(error: LinkError) -> Self {
        match error {
            LinkError::Garbled(_) | LinkError::TooLarge(_) => failed(error),
            _ => Self::Again(error.to_string()),
        }
    }
}

fn failed(why: impl Display) -> Denial {
    Denial::Failed(why.to_string())
}

impl Broker {
    pub(super) async fn answer(self: Arc<Self>, link: Arc<Link>, message: Message) {
        // Otherwise a caller could have the service publish where only the service may.
        let inbox = format!("{}.", link.names.inbox());
        let is_own = |reply: &Subject| reply.starts_with(&inbox) || reply.starts_with(TO_OTHER_ACCOUNT);
        let Some(reply) = message.reply.clone().filter(is_own) else {
            return;
        };
        let packed = match link.unpack(&message).await {
            Ok(call) => self.take(&link, call).await,
            Err(LinkError::Version(version)) => {
                if self
                    .refused
                    .lock()
                    .replace((version.clone(), Instant::now()))
                    .is_none_or(|(last, _)| last != version)
                {
                    tracing::warn!("a worker of {} is refused: {}", self.agent, LinkError::Version(version));
                }
                Ok((Link::headers(), Bytes::new()))
            }
            Err(error) => Err(error),
        };
        let packed = match packed {
            Err(error) => link.pack(&Answer::<()>::Err(error.into())).await,
            packed => packed,
        };
        if let Ok((headers, payload)) = packed {
            // The worker asks again if this is lost.
            _ = link.client.publish_with_headers(reply, headers, payload).await;
        }
    }

    async fn take(&self, link: &Link, call: Call) -> Result<(HeaderMap, Bytes), LinkError> {
        match call {
            Call::Poll { worker, holds } => link.pack(&self.poll(worker, &holds).await).await,
            Call::Claim(hold) => link.pack(&self.claim(hold).await).await,
            Call::Apply {
                hold,
                commands,
                read,
                opening,
            } => link.pack(&self.apply(hold, commands, read, opening).await).await,
            Call::Fetch { hold, entry, file } => link.pack(&self.fetch(link, &hold, entry, file).await).await,
            Call::Store { hold, transfer } => link.pack(&self.store(link, &hold, transfer).await).await,
            Call::Commands(report) => link.pack(&self.commands(report).await).await,
            Call::Recall { hold, lookup } => link.pack(&self.recall(&hold, lookup).await).await,
            Call::Memos { site, written } => link.pack(&self.memos(&site, written).await).await,
        }
    }

    async fn poll(&self, mut worker: Profile, holds: &[LeaseToken]) -> Answer<Orders> {
        for words in [&mut worker.name, &mut worker.version, &mut worker.site] {
            *words = text::one_line(words, 80);
        }
        let (id, held) = (worker.id, holds.iter().map(|hold| hold.lease).collect::<HashSet<_>>());
        let (reloads, news) = self.with_pool(|pool| {
            (
                pool.members.get(&id).map(|member| member.profile.reloads),
                pool.heard(worker.clone(), &held),
            )
        });
        let is_new = reloads.is_none();
        if reloads != Some(worker.reloads) && !worker.stopping {
            let agent = self.agent.clone();
            drop(
                self.ledger
                    .apply(move |txn| ledger::outages::probe_now(txn, Some(&agent))),
            );
        }
        let news = news.ok_or_else(|| failed("the agent has too many workers"))?;
        self.refused.lock().take_if(|_| is_new);
        let woken = news.notified();
        let orders = self.orders(id, holds)?;
        // A worker that has just come, or is leaving, waits for this answer.
        if is_new || worker.stopping && holds.is_empty() || !orders.offered.is_empty() || !orders.revoked.is_empty() {
            return Ok(orders);
        }
        _ = tokio::time::timeout(POLL, woken).await;
        self.orders(id, holds)
    }

    fn orders(&self, worker: WorkerId, holds: &[LeaseToken]) -> Answer<Orders> {
        let (offered, unknown) = self.with_pool(|pool| {
            (
                pool.offers(worker),
                holds
                    .iter()
                    .filter(|hold| pool.find(hold).is_none())
                    .collect::<Vec<_>>(),
            )
        });
        let mut revoked = Vec::new();
        // The ledger has the last word: a turn may wait for a person, or the service may have only just started.
        for hold in unknown {
            let session = SESSIONS.get(self.ledger.store(), &hold.ticket.session)?;
            if !session.is_some_and(|session| session.agent == self.agent && session.was_left_with(hold)) {
                revoked.push(hold.lease);
            }
        }
        Ok(Orders { offered, revoked })
    }

    async fn claim(&self, hold: LeaseToken) -> Answer<Handover> {
        let ticket = hold.ticket.number;
        let claimed = self.with_pool(|pool| {
            let leased = pool.find(&hold)?;
            (leased.taken, leased.claimed) = (true, true);
            let worker = leased.worker;
            let name = pool
                .members
                .get(&worker)
                .map(|member| member.profile.name.clone())
                .unwrap_or_default();
            Some(
                self.ledger
                    .apply(move |txn| ledger::leases::lease(txn, &hold, worker, &name)),
            )
        });
        let Some(claim) = claimed.ok_or(Denial::Over)?.await? else {
            self.with_pool(|pool| pool.remove(ticket, false));
            return Err(Denial::Over);
        };
        let config = self.ledger.config();
        let agent = config.agents.get(&self.agent).ok_or(Denial::Over)?;
        let deny = NameList {
            key: "remote: true".into(),
            patterns: LOCAL_TOOLS.map(Glob::new).into(),
        };
        let mut tools = agent.tools.clone();
        tools.push(NameRule { allow: None, deny });
        tools.extend(claim.session.owner.is_some().then(|| config.delegated_tools.clone()));
        let (skills, guests) = (agent.skills.clone(), config.guests.allow.clone());
        let terms = Terms {
            peers: policy::peers(&config, agent),
            tools,
            skills,
            guests,
        };
        Ok(Handover {
            update: self.update(&claim.session.key, 0, claim.opening)?,
            claim,
            terms,
        })
    }

    async fn apply(&self, hold: LeaseToken, commands: Numbered, read: u64, opening: u64) -> Answer<Option<Update>> {
        // To name a file's hash must not be enough, or a worker could have any file of the service sent to itself.
        if !commands.files().all(|file| self.lease_knows(&hold, file)) {
            return Err(self.session(&hold).map_or_else(|denial| denial, |_| Denial::LacksFiles));
        }
        let (agent, Ticket { number, session, .. }) = (self.agent.clone(), hold.ticket.clone());
        if self
            .ledger
            .apply(move |txn| ledger::leases::apply_leased(txn, &agent, &hold, commands))
            .await?
        {
            return self.update(&session, read, opening).map(Some);
        }
        self.with_pool(|pool| pool.remove(number, false));
        Ok(None)
    }

    fn update(&self, session: &SessionKey, read: u64, opening: u64) -> Answer<Update> {
        let news = Unread::read(self.ledger.store(), session, read, opening)?;
        Ok(Update {
            tail: prompt::tail(self.ledger.store(), &news.session)?,
            news,
        })
    }

    async fn fetch(&self, link: &Link, hold: &LeaseToken, entry: Option<u64>, file: FileRef) -> Answer<Transfer> {
        let session = self.session(hold)?;
        let given = match entry {
            None if self.lease_knows(hold, &file) => true,
            None => session
                .placement
                .is_some_and(|placement| placement.files.contains(&file)),
            Some(seq) => JOURNAL
                .get(self.ledger.store(), &(session.number, seq))?
                .is_some_and(|entry| seq > session.reset_at && entry.body.pinned().any(|pinned| *pinned == file)),
        };
        if !given {
            return Err(failed("the session was given no such file"));
        }
        let (blobs, _room) = (self.blobs.clone(), link.transfers.room().await);
        let content = tokio::task::spawn_blocking(move || blobs.read(&file))
            .await
            .map_err(failed)?
            .map_err(failed)?;
        Ok(link.transfers.send(&content).await?)
    }

    async fn store(&self, link: &Link, hold: &LeaseToken, transfer: Transfer) -> Answer<()> {
        self.session(hold)?;
        let (free, reserve) = (
            self.ledger.store().free_bytes()?,
            self.ledger.config().limits.min_free_bytes / 2,
        );
        if free.saturating_sub(transfer.bytes) < reserve {
            return Err(failed("the service's disk is too full to take a file"));
        }
        let _room = link.transfers.room().await;
        let (blobs, content) = (self.blobs.clone(), link.transfers.receive(&transfer).await?);
        let file = tokio::task::spawn_blocking(move || blobs.put("a worker's file", &content));
        let file = file.await.map_err(failed)?.map_err(failed)?;
        let noted = self.with_pool(|pool| {
            pool.find(hold)
                .map(|leased| leased.files.insert((file.sha256, file.bytes)))
        });
        noted
            .map(drop)
            .ok_or_else(|| Denial::Again("the service is starting".into()))
    }

    async fn commands(&self, report: HostReport) -> Answer<Vec<(SessionKey, Job)>> {
        let agent = self.agent.clone();
        Ok(self
            .ledger
            .apply(move |txn| ledger::background::apply_host_report(txn, &report, Some(&agent)))
            .await?)
    }

    /// The lease says whose past it is, so a worker cannot choose.
    async fn recall(&self, hold: &LeaseToken, lookup: Lookup) -> Answer<Option<Recalled>> {
        let (session, config) = (self.session(hold)?, self.ledger.config());
        let agent = config.agents.get(&self.agent).ok_or(Denial::Over)?;
        policy::may_use_tool(&config, agent, MemorySearch::NAME, session.owner.is_some()).map_err(failed)?;
        let job = session.turn.ok_or(Denial::Over)?.job;
        let found = self
            .search
            .recall(&session.key, Some(job), lookup)
            .await
            .map_err(failed)?;
        let kept = found
            .iter()
            .flat_map(|found| &found.files)
            .filter(|file| self.blobs.path(file).exists());
        let kept = Vec::from_iter(kept.map(|file| (file.sha256.clone(), file.bytes)));
        self.with_pool(|pool| pool.find(hold).map(|leased| leased.files.extend(kept)));
        Ok(found)
    }

    /// Whether the lease's worker has handed the file in, or has found it in its chat's past.
    fn lease_knows(&self, hold: &LeaseToken, file: &FileRef) -> bool {
        let file = (file.sha256.clone(), file.bytes);
        self.with_pool(|pool| pool.find(hold).is_some_and(|leased| leased.files.contains(&file)))
    }

    /// A line goes to the workspace where its work was done, or to any other while that is away.
    async fn memos(&self, site: &str, written: Vec<u64>) -> Answer<Vec<Memo>> {
        if !written.is_empty() {
            let agent = self.agent.clone();
            self.ledger
                .apply(move |txn| ledger::memos::forget_remote_memos(txn, &agent, &written))
                .await?;
        }
        let mut memos = REMOTE_MEMOS
            .scan(&self.agent)
            .limit(MEMOS_AT_ONCE)
            .read(self.ledger.store())?;
        self.with_pool(|pool| {
            memos.retain(|(wanted, _)| wanted.as_ref().is_none_or(|it| it == site || !pool.has_site(it)))
        });
        Ok(memos.into_iter().map(|(_, memo)| memo).collect())
    }

    /// The session of a lease that still has the right to write.
    fn session(&self, hold: &LeaseToken) -> Answer<Session> {
        let session = SESSIONS.get(self.ledger.store(), &hold.ticket.session)?;
        session
            .filter(|session| session.lease_of(&self.agent, hold).is_some())
            .ok_or(Denial::Over)
    }
}
