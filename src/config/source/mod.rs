//! A config's text as a tree that remembers where each value came from and whether anything read it.
//!
//! Readers leave their remarks on the nodes. One last walk turns those, and the keys that nobody asked for, into
//! findings, so the list of supported keys is the reading code itself.

mod field;
mod files;
mod parse;
mod report;
mod secrets;

use std::cell::{Cell, RefCell};

pub use field::{Context, Field};
pub use files::{Files, clean_path};
use indexmap::IndexMap;
pub use report::{findings, misspelling_of};

use super::Severity;

pub struct Node {
    value: Value,
    /// Its place in [`Files::paths`].
    file: usize,
    line: u32,
    /// A reader took it from its parent.
    seen: Cell<bool>,
    /// A reader looked inside, so what it left unseen there is not implemented.
    opened: Cell<bool>,
    /// Keys that readers looked for in vain. An unseen key may be a misspelling of one.
    missed: RefCell<Vec<&'static str>>,
    remarks: RefCell<Vec<(Severity, String)>>,
}

enum Value {
    Null,
    Bool(bool),
    /// Wide enough for ids written as numbers, which a float would round.
    Integer(i128),
    Float(f64),
    Text(String),
    List(Vec<Node>),
    Object(IndexMap<String, Node>),
}

impl Node {
    fn new(value: Value, file: usize, line: u32) -> Self {
        let (seen, opened, missed, remarks) = Default::default();
        Self {
            value,
            file,
            line,
            seen,
            opened,
            missed,
            remarks,
        }
    }

    fn remark(&self, severity: Severity, message: String) {
        let remark = (severity, message);
        let mut remarks = self.remarks.borrow_mut();
        if !remarks.contains(&remark) {
            remarks.push(remark);
        }
    }
}
