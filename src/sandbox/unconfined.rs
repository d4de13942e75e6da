//! Systems other than Linux, where we cannot confine a command and so ask an operator about each.

use std::io;

use super::grants::Grants;

pub fn can_confine() -> bool {
    false
}

pub(super) fn can_cut_network() -> bool {
    false
}

pub(super) enum Jail {}

impl Jail {
    pub fn new(_: &Grants) -> io::Result<Option<Self>> {
        Ok(None)
    }

    pub fn enter(&self) -> io::Result<()> {
        match *self {}
    }
}
