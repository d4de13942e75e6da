//! Keys as text that sorts like the values in it. Every part ends with `/`, so a key's first parts are its prefix.

use std::fmt::Write;

use crate::domain::{Address, AgentId, Lane, QuestionId, RequestId, ScheduleId, SessionKey, TaskId, TurnId, Upstream};

pub trait Key {
    fn write(&self, out: &mut String);
}

impl Key for () {
    fn write(&self, _: &mut String) {}
}

impl Key for str {
    fn write(&self, out: &mut String) {
        match memchr::memchr2(b'%', b'/', self.as_bytes()) {
            None => out.push_str(self),
            Some(_) => out.push_str(&self.replace('%', "%25").replace('/', "%2f")),
        }
        out.push('/');
    }
}

impl Key for u64 {
    fn write(&self, out: &mut String) {
        write!(out, "{self:016x}/").expect("writing to a string cannot fail");
    }
}

impl Key for Address {
    fn write(&self, out: &mut String) {
        let kind = self.kind.to_string();
        [&self.channel, &self.account, &kind, &self.peer]
            .into_iter()
            .for_each(|part| part.write(out));
        self.thread.as_deref().unwrap_or_default().write(out);
    }
}

impl Key for Upstream {
    fn write(&self, out: &mut String) {
        self.provider.write(out);
        self.workers_of.as_ref().map_or("", AgentId::as_str).write(out);
    }
}

macro_rules! key_as {
    ($($kind:ty),+ => |$value:ident| $part:expr) => {$(
        impl Key for $kind {
            fn write(&self, out: &mut String) {
                let $value = self;
                $part.write(out);
            }
        }
    )+};
}

key_as!(String, AgentId, SessionKey => |name| name.as_str());
key_as!(TaskId, RequestId, TurnId, QuestionId, ScheduleId => |id| id.0);
key_as!(jiff::civil::Date => |day| day.to_string());
key_as!(Lane => |lane| if *lane == Lane::People { "people" } else { "tasks" });

impl<A: Key, B: Key> Key for (A, B) {
    fn write(&self, out: &mut String) {
        self.0.write(out);
        self.1.write(out);
    }
}

impl<A: Key, B: Key, C: Key> Key for (A, B, C) {
    fn write(&self, out: &mut String) {
        self.0.write(out);
        self.1.write(out);
        self.2.write(out);
    }
}
