//! Systems other than Linux, where we cannot confine a command and so ask an operator about each.

use std::io::{self, PipeWriter};

use super::{Limit, confinement::Terms};

pub fn can_confine() -> bool {
    false
}

#[derive(Default)]
pub(super) struct Peers {}

pub(super) enum Jail {}
pub(super) enum Entry {}
pub(super) enum Watch {}

impl Jail {
    pub fn new(_: Terms<'_>) -> io::Result<Option<(Self, Entry)>> {
        Ok(None)
    }

    pub fn has_own_tmp(&self) -> bool {
        match *self {}
    }

    pub fn supervise(self, _: i32, _: PipeWriter) -> io::Result<Watch> {
        match self {}
    }
}

impl Entry {
    pub fn enter(&self) -> io::Result<()> {
        match *self {}
    }
}

impl Watch {
    pub fn passed(&self) -> Option<Limit> {
        match *self {}
    }

    pub fn is_empty(&self) -> bool {
        match *self {}
    }
}
