//! The `when` of an edge or a step: comparisons joined by `and`, `or` and `not`. It is parsed, and never run as code.

use std::{borrow::Cow, cmp::Ordering};

use serde_json::Value;

use super::reference::{Names, Reference, Root, Values, describe};

const MAX_BYTES: usize = 4000;
const MAX_DEPTH: usize = 32;
/// Longer ones first, so that `<=` is not read as `<`.
const SYMBOLS: [&str; 14] = ["==", "!=", "<=", ">=", "&&", "||", "<", ">", "!", "(", ")", "[", "]", ","];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Condition {
    Any(Vec<Condition>),
    All(Vec<Condition>),
    Not(Box<Condition>),
    Compare(Operand, Operator, Operand),
    Truthy(Operand),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operand {
    Literal(Value),
    Reference(Reference),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operator {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    Contains,
}

const OPERATORS: [(&str, Operator); 8] = [
    ("==", Operator::Equal),
    ("!=", Operator::Unequal),
    ("<", Operator::Less),
    ("<=", Operator::AtMost),
    (">", Operator::Greater),
    (">=", Operator::AtLeast),
    ("in", Operator::In),
    ("contains", Operator::Contains),
];

impl Condition {
    /// Parses `text`. A path that starts with no step's id is a field of `source`, if there is one.
    pub fn parse(text: &str, names: Names, source: Option<Root>) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("the condition is over {MAX_BYTES} bytes long; shorten it"));
        }
        let mut parser = Parser { rest: text.trim(), names, source };
        let condition = parser.any(0)?;
        if parser.rest.is_empty() { Ok(condition) } else { Err(parser.expected("\"and\", \"or\" or the end")) }
    }

    pub fn holds(&self, values: Values) -> Result<bool, String> {
        match self {
            Self::Any(parts) => parts.iter().try_fold(false, |held, part| Ok(held || part.holds(values)?)),
            Self::All(parts) => parts.iter().try_fold(true, |held, part| Ok(held && part.holds(values)?)),
            Self::Not(inner) => inner.holds(values).map(|held| !held),
            Self::Truthy(operand) => Ok(is_truthy(&*operand.value(values)?)),
            Self::Compare(left, operator, right) => operator.apply(&*left.value(values)?, &*right.value(values)?),
        }
    }

    /// Each reference, with the value that it is tested for equality with, if any.
    pub fn references(&self) -> Vec<(&Reference, Option<&Value>)> {
        use Operand::{Literal, Reference};
        match self {
            Self::Any(parts) | Self::All(parts) => parts.iter().flat_map(Self::references).collect(),
            Self::Not(inner) => inner.references(),
            Self::Compare(Reference(path), Operator::Equal | Operator::Unequal, Literal(value)) => {
                vec![(path, Some(value))]
            }
            Self::Compare(Reference(left), _, Reference(right)) => vec![(left, None), (right, None)],
            Self::Compare(Reference(path), ..) | Self::Compare(.., Reference(path)) | Self::Truthy(Reference(path)) => {
                vec![(path, None)]
            }
            Self::Compare(..) | Self::Truthy(_) => Vec::new(),
        }
    }
}

impl Operand {
    fn value<'a>(&'a self, values: Values<'a>) -> Result<Cow<'a, Value>, String> {
        match self {
            Self::Literal(value) => Ok(Cow::Borrowed(value)),
            Self::Reference(reference) => reference.value(values),
        }
    }
}

impl Operator {
    fn apply(self, left: &Value, right: &Value) -> Result<bool, String> {
        let ordered = |wanted: fn(Ordering) -> bool| match (left, right) {
            (Value::Null, _) | (_, Value::Null) => Ok(false),
            (Value::Number(a), Value::Number(b)) => Ok(a.as_f64().partial_cmp(&b.as_f64()).is_some_and(wanted)),
            (Value::String(a), Value::String(b)) => Ok(wanted(a.cmp(b))),
            _ => Err(format!("{} and {} cannot be put in order", describe(left), describe(right))),
        };
        match self {
            Self::Equal => Ok(are_equal(left, right)),
            Self::Unequal => Ok(!are_equal(left, right)),
            Self::Less => ordered(Ordering::is_lt),
            Self::AtMost => ordered(Ordering::is_le),
            Self::Greater => ordered(Ordering::is_gt),
            Self::AtLeast => ordered(Ordering::is_ge),
            Self::In => Self::Contains.apply(right, left),
            Self::Contains => match (left, right) {
                (Value::Array(items), _) => Ok(items.iter().any(|item| are_equal(item, right))),
                (Value::Null, _) | (_, Value::Null) => Ok(false),
                (Value::String(text), Value::String(part)) => Ok(text.contains(part)),
                (Value::Object(fields), Value::String(key)) => Ok(fields.contains_key(key)),
                _ => Err(format!("{} cannot contain {}", describe(left), describe(right))),
            },
        }
    }
}

/// JSON has one kind of number, so 1 equals 1.0.
fn are_equal(left: &Value, right: &Value) -> bool {
    left == right || ((left.is_f64() || right.is_f64()) && left.as_f64() == right.as_f64())
}

fn is_truthy(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(held) => *held,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

struct Parser<'a> {
    /// What is left to read. It never starts with a space.
    rest: &'a str,
    names: Names<'a>,
    source: Option<Root>,
}

impl<'a> Parser<'a> {
    /// The next symbol or word. It is empty at a quote, at the end, and at a character that has no meaning.
    fn peek(&self) -> &'a str {
        if let Some(symbol) = SYMBOLS.iter().find(|symbol| self.rest.starts_with(**symbol)) {
            return symbol;
        }
        let mut indexing = false;
        let ends_word = |char: char| match char {
            '[' => std::mem::replace(&mut indexing, true),
            ']' => !std::mem::take(&mut indexing),
            _ => !char.is_alphanumeric() && !"_-+.*#?".contains(char),
        };
        &self.rest[..self.rest.find(ends_word).unwrap_or(self.rest.len())]
    }

    fn skip(&mut self, bytes: usize) {
        self.rest = self.rest[bytes..].trim_start();
    }

    fn eat(&mut self, spellings: &[&str]) -> bool {
        let token = self.peek();
        let found = spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(token));
        if found {
            self.skip(token.len());
        }
        found
    }

    fn expected(&self, what: &str) -> String {
        match self.rest {
            "" => format!("expected {what} at the end"),
            rest if rest.starts_with('=') => "compare with \"==\"".to_owned(),
            rest => format!("expected {what} at {:?}", crate::headline(rest, 40)),
        }
    }

    fn any(&mut self, depth: usize) -> Result<Condition, String> {
        self.joined(&["or", "||"], Condition::Any, |parser| {
            parser.joined(&["and", "&&"], Condition::All, |parser| parser.term(depth))
        })
    }

    fn joined(
        &mut self,
        joiner: &[&str],
        join: fn(Vec<Condition>) -> Condition,
        part: impl Fn(&mut Self) -> Result<Condition, String>,
    ) -> Result<Condition, String> {
        let mut parts = vec![part(self)?];
        while self.eat(joiner) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn term(&mut self, depth: usize) -> Result<Condition, String> {
        if depth > MAX_DEPTH {
            return Err(format!("the condition nests more than {MAX_DEPTH} levels deep; flatten it"));
        }
        if self.eat(&["not", "!"]) {
            return Ok(Condition::Not(Box::new(self.term(depth + 1)?)));
        }
        if self.eat(&["("]) {
            let inner = self.any(depth + 1)?;
            return if self.eat(&[")"]) { Ok(inner) } else { Err(self.expected("\")\"")) };
        }
        let left = self.operand(false)?;
        let negated = self.eat(&["not"]);
        let Some(&(_, operator)) = OPERATORS.iter().find(|(spelling, _)| self.eat(&[spelling])) else {
            return if negated { Err(self.expected("\"in\"")) } else { Ok(Condition::Truthy(left)) };
        };
        let word_is_text = matches!(left, Operand::Reference(_))
            && matches!(operator, Operator::Equal | Operator::Unequal | Operator::Contains);
        let comparison = Condition::Compare(left, operator, self.operand(word_is_text)?);
        Ok(if negated { Condition::Not(Box::new(comparison)) } else { comparison })
    }

    fn operand(&mut self, word_is_text: bool) -> Result<Operand, String> {
        if !self.eat(&["["]) {
            return self.scalar(word_is_text);
        }
        let mut items = Vec::new();
        while !self.eat(&["]"]) {
            let Operand::Literal(item) = self.scalar(true)? else {
                return Err("a list holds only strings, numbers, true, false and null".to_owned());
            };
            items.push(item);
            if !self.eat(&[","]) && self.peek() != "]" {
                return Err(self.expected("\",\" or \"]\""));
            }
        }
        Ok(Operand::Literal(items.into()))
    }

    fn scalar(&mut self, word_is_text: bool) -> Result<Operand, String> {
        if let Some(quote) = self.rest.chars().next().filter(|char| matches!(char, '"' | '\'')) {
            return self.quoted(quote).map(|text| Operand::Literal(text.into()));
        }
        let word = self.peek();
        let operand = match word.to_ascii_lowercase().as_str() {
            "true" => Operand::Literal(true.into()),
            "false" => Operand::Literal(false.into()),
            "null" => Operand::Literal(Value::Null),
            "and" | "or" | "not" | "in" | "contains" => return Err(self.expected("a value")),
            _ => match (word.parse::<serde_json::Number>(), Reference::within(Root::Payload, word)) {
                (Ok(number), _) => Operand::Literal(number.into()),
                (_, Some(field)) if word_is_text && field.path.len() == 1 => Operand::Literal(word.into()),
                (_, Some(field)) => Operand::Reference(self.path(field)?),
                (_, None) => return Err(self.expected("a value")),
            },
        };
        self.skip(word.len());
        Ok(operand)
    }

    fn path(&self, field: Reference) -> Result<Reference, String> {
        match Reference::read(&field.text, self.names) {
            Ok(Some(reference)) => Ok(reference),
            Ok(None) => self.of_source(field),
            // `issues.length` is a field even beside a step named `issue`. A true slip is no field either.
            Err(_) if field.path.last().is_some_and(|last| last == "length") => self.of_source(field),
            Err(slip) => Err(slip),
        }
    }

    fn of_source(&self, field: Reference) -> Result<Reference, String> {
        match self.source {
            Some(source) => Ok(field.under(source, self.names)),
            None => Err(format!("{:?} is no path; start it with payload or a step's id", field.text)),
        }
    }

    /// A backslash makes the next character plain.
    fn quoted(&mut self, quote: char) -> Result<String, String> {
        let (mut text, mut chars) = (String::new(), self.rest[1..].chars());
        while let Some(char) = chars.next() {
            if char == quote {
                self.rest = chars.as_str().trim_start();
                return Ok(text);
            }
            text.extend(if char == '\\' { chars.next() } else { Some(char) });
        }
        Err(format!("a string is missing its closing {quote}"))
    }
}

#[cfg(test)]
mod tests;
