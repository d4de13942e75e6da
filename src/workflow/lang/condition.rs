//! `when:` expressions: comparisons joined by `&&`, `||` and `!`.

use std::{borrow::Cow, cmp::Ordering};

use serde_json::Value;

use super::reference::{Reference, Scope, compare, dig, is_name, slip, take};
use crate::domain::text;

const MAX_DEPTH: usize = 32;
const OPERATORS: [&str; 6] = ["==", "!=", "<=", ">=", "<", ">"];

#[derive(Clone, Debug)]
pub struct Condition {
    pub text: String,
    root: Expr,
}

#[derive(Clone, Debug)]
enum Expr {
    Literal(Value),
    /// The text of a reference.
    Read(String),
    Not(Box<Expr>),
    All(Vec<Expr>),
    Any(Vec<Expr>),
    Compare(Box<Expr>, &'static str, Box<Expr>),
}

impl Condition {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut parser = Parser { rest: text, depth: 0 };
        let root = parser.any()?;
        match parser.rest.trim() {
            "" => Ok(Self {
                text: text.trim().into(),
                root,
            }),
            rest => Err(unexpected(rest, "==, !=, <, <=, >, >=, && or ||")),
        }
    }

    /// Each reference, with the literal that it is tested for equality with.
    pub fn reads(&self) -> Vec<(Reference<'_>, Option<&Value>)> {
        let (mut found, mut open) = (Vec::new(), vec![&self.root]);
        while let Some(expr) = open.pop() {
            match expr {
                Expr::Literal(_) => {}
                Expr::Read(text) => found.extend(Reference::whole(text).map(|reference| (reference, None))),
                Expr::Not(inner) => open.push(inner),
                Expr::All(parts) | Expr::Any(parts) => open.extend(parts.iter().rev()),
                Expr::Compare(left, op, right) => match (&**left, *op, &**right) {
                    (Expr::Read(text), "==" | "!=", Expr::Literal(value))
                    | (Expr::Literal(value), "==" | "!=", Expr::Read(text)) => {
                        found.extend(Reference::whole(text).map(|reference| (reference, Some(value))));
                    }
                    _ => open.extend([&**right, &**left]),
                },
            }
        }
        found
    }

    /// Fails where a key is missing and the data has one spelt almost the same, since "false" would hide the slip.
    pub fn holds(&self, scope: &Scope) -> Result<bool, String> {
        check_keys(
            "its condition",
            self.reads().into_iter().map(|(reference, _)| reference),
            scope,
        )?;
        Ok(self.root.holds(scope))
    }

    /// The condition and the values that it compared, for people.
    pub fn explain(&self, scope: &Scope) -> String {
        let mut values = indexmap::IndexSet::new();
        for (reference, _) in self.reads() {
            let mut said = match read(reference, scope) {
                Some(value) => format!("{reference} is {}", text::clip(&value.to_string(), 200)),
                None => format!("{reference} is missing"),
            };
            if let Some(verdict) = verdict_beside(reference, scope) {
                said += &format!(" with the verdict {verdict}");
            }
            values.insert(said);
        }
        let values = Vec::from_iter(values).join(", ");
        format!(
            "`{}` is false{}{values}",
            self.text,
            if values.is_empty() { "" } else { ": " }
        )
    }
}

/// Refuses a reference to a missing key of data that has one spelt almost the same.
pub fn check_keys<'a>(
    reader: &str,
    references: impl Iterator<Item = Reference<'a>>,
    scope: &Scope,
) -> Result<(), String> {
    for reference in references {
        if let Some((key, near)) = misspelt_key(reference, scope) {
            return Err(format!(
                "{reader} reads {reference}, but the data has \"{near}\" and no \"{key}\""
            ));
        }
    }
    Ok(())
}

fn misspelt_key<'a>(reference: Reference<'a>, scope: &'a Scope) -> Option<(&'a str, &'a str)> {
    let Reference::Step { id, path } = reference else {
        return None;
    };
    let (field, keys) = path.split_once('.')?;
    let mut value = scope.results.get(id)?.get(field)?;
    for key in keys.split('.') {
        match dig(value, key) {
            Some(inner) => value = inner,
            None if key.chars().count() < 4 => return None,
            None => return Some((key, slip(key, value.as_object()?.keys().map(String::as_str))?)),
        }
    }
    None
}

/// A result has `error` and `skipped` only when they are true.
fn read<'s>(reference: Reference<'_>, scope: &'s Scope) -> Option<&'s Value> {
    static FALSE: Value = Value::Bool(false);
    scope.value(reference).or(matches!(
        reference,
        Reference::Step {
            path: "error" | "skipped",
            ..
        }
    )
    .then_some(&FALSE))
}

/// `$step.status` equals its task's verdict as well as its state.
fn verdict_beside<'s>(reference: Reference<'_>, scope: &'s Scope) -> Option<&'s Value> {
    match reference {
        Reference::Step { id, path: "status" } => scope.value(Reference::Step { id, path: "verdict" }),
        _ => None,
    }
}

impl Expr {
    fn holds(&self, scope: &Scope) -> bool {
        truthy(self.spelt(scope).as_ref().or(self.eval(scope).as_deref()))
    }

    /// The flag or number that an argument spells. `/run NAME key=value` and `workflow_args` give only text.
    fn spelt(&self, scope: &Scope) -> Option<Value> {
        let Self::Read(text) = self else { return None };
        let argument = Reference::whole(text).filter(|reference| matches!(reference, Reference::Arg(_)))?;
        let value: Value = scope.value(argument)?.as_str()?.parse().ok()?;
        (value.is_boolean() || value.is_number()).then_some(value)
    }

    fn eval<'a>(&'a self, scope: &'a Scope) -> Option<Cow<'a, Value>> {
        let holds = |expr: &Expr| expr.holds(scope);
        let answer = match self {
            Self::Literal(value) => return Some(Cow::Borrowed(value)),
            Self::Read(text) => return read(Reference::whole(text)?, scope).map(Cow::Borrowed),
            Self::Not(inner) => !holds(inner),
            Self::All(parts) => parts.iter().all(holds),
            Self::Any(parts) => parts.iter().any(holds),
            Self::Compare(left, op, right) => {
                let (a, b) = (left.eval(scope), right.eval(scope));
                let (a, b) = (a.as_deref(), b.as_deref());
                let also_is = |side: &Expr, other: Option<&Value>| {
                    let meaning = side.verdict(scope).cloned().or_else(|| side.spelt(scope));
                    meaning.is_some_and(|meaning| same(Some(&meaning), other))
                };
                let equal = || same(a, b) || also_is(left, b) || also_is(right, a);
                match (*op, a.zip(b).and_then(|(a, b)| compare(a, b))) {
                    ("==", _) => equal(),
                    ("!=", _) => !equal(),
                    (_, None) => false,
                    ("<", Some(order)) => order.is_lt(),
                    ("<=", Some(order)) => order.is_le(),
                    (">", Some(order)) => order.is_gt(),
                    (_, Some(order)) => order.is_ge(),
                }
            }
        };
        Some(Cow::Owned(answer.into()))
    }

    fn verdict<'s>(&self, scope: &'s Scope) -> Option<&'s Value> {
        let Self::Read(text) = self else { return None };
        verdict_beside(Reference::whole(text)?, scope)
    }
}

fn same(a: Option<&Value>, b: Option<&Value>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) if a.is_number() && b.is_number() => compare(a, b).is_some_and(Ordering::is_eq),
        _ => a == b,
    }
}

fn truthy(value: Option<&Value>) -> bool {
    match value {
        None | Some(Value::Null) => false,
        Some(Value::Bool(flag)) => *flag,
        Some(Value::Number(n)) => n.as_f64() != Some(0.0),
        Some(Value::String(text)) => !text.is_empty(),
        Some(_) => true,
    }
}

fn unexpected(rest: &str, wanted: &str) -> String {
    let hint = match rest.split_whitespace().next() {
        None => return format!("it ends where {wanted} should follow"),
        Some("and" | "AND" | "&") => "; write &&",
        Some("or" | "OR" | "|") => "; write ||",
        Some("not" | "NOT") => "; write !",
        Some(word) if word.starts_with('=') => "; compare with ==",
        Some(_) => "",
    };
    format!("expected {wanted} at `{}`{hint}", text::one_line(rest, 40))
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn any(&mut self) -> Result<Expr, String> {
        self.joined("||", Expr::Any, |parser| {
            parser.joined("&&", Expr::All, Self::comparison)
        })
    }

    fn joined(
        &mut self,
        token: &str,
        join: fn(Vec<Expr>) -> Expr,
        part: fn(&mut Self) -> Result<Expr, String>,
    ) -> Result<Expr, String> {
        let mut parts = vec![part(self)?];
        while self.eat(token) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn comparison(&mut self) -> Result<Expr, String> {
        let left = self.operand(false)?;
        match OPERATORS.into_iter().find(|op| self.eat(op)) {
            Some(op) => Ok(Expr::Compare(left.into(), op, self.operand(true)?.into())),
            None => Ok(left),
        }
    }

    /// A bare word is a string only on the right of a comparison. Anywhere else it is a forgotten `$`.
    fn operand(&mut self, bare: bool) -> Result<Expr, String> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} deep"));
        }
        let expr = if self.eat("!") {
            Expr::Not(self.operand(bare)?.into())
        } else if self.eat("(") {
            let inner = self.any()?;
            if !self.eat(")") {
                return Err(unexpected(self.rest, "`)`"));
            }
            inner
        } else if let Some((reference, rest)) = Reference::at(self.rest) {
            self.rest = rest;
            Expr::Read(reference.to_string())
        } else {
            Expr::Literal(self.literal(bare)?)
        };
        self.depth -= 1;
        Ok(expr)
    }

    fn literal(&mut self, bare: bool) -> Result<Value, String> {
        let mut chars = self.rest.chars();
        if let Some(quote @ ('"' | '\'')) = chars.next() {
            let mut text = String::new();
            loop {
                match chars.next().ok_or("a quote is never closed")? {
                    '\\' => text.extend(chars.next()),
                    c if c == quote => break,
                    c => text.push(c),
                }
            }
            self.rest = chars.as_str();
            return Ok(text.into());
        }
        let wrong = || unexpected(self.rest, "a value such as $step.field, \"text\" or 3");
        let (word, rest) = take(self.rest, |c| is_name(c) || c == '.').ok_or_else(wrong)?;
        let value = match serde_json::from_str(word) {
            Ok(value) => value,
            Err(_) if word.contains('.') => return Err(format!("`{word}` is not a value; did you mean ${word}?")),
            Err(_) if bare => word.into(),
            Err(_) => return Err(wrong()),
        };
        self.rest = rest;
        Ok(value)
    }
}
