//! The tree as JSON, with scalars typed as kubectl and Helm type them: by the rules of YAML 1.1.

use serde_json::{Number, Value as Json};

use super::{Node, Value};
use crate::spec::problem::{Path, Segment};

/// What becomes of a decimal that would not be written back the same, such as `1.10`.
#[derive(Clone, Copy, PartialEq)]
pub enum Decimals {
    Rounded,
    KeptAsText,
}

impl Node {
    pub fn to_json(&self, decimals: Decimals) -> Json {
        match &*self.value {
            _ if self.is_null() => Json::Null,
            Value::Scalar { text, plain: true } => {
                typed(text, decimals).unwrap_or_else(|| Json::from(&**text))
            }
            Value::Scalar { text, .. } => Json::from(&**text),
            Value::List(items) => items.iter().map(|item| item.to_json(decimals)).collect(),
            Value::Map(entries) => Json::Object(
                entries.iter().map(|entry| (entry.key.clone(), entry.value.to_json(decimals))).collect(),
            ),
        }
    }

    /// Keys match in any letter case, as the spec's field names do.
    pub fn find(&self, path: &Path) -> Option<&Self> {
        path.0.iter().try_fold(self, |node, segment| match (segment, &*node.value) {
            (Segment::Index(index), Value::List(items)) => items.get(*index),
            (Segment::Key(key), Value::Map(entries)) => {
                entries.iter().find(|entry| entry.key.eq_ignore_ascii_case(key)).map(|entry| &entry.value)
            }
            _ => None,
        })
    }
}

fn typed(text: &str, decimals: Decimals) -> Option<Json> {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Some(true.into())
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Some(false.into())
        }
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            let digits = text.replace('_', "");
            let kept = |number: &Number| decimals == Decimals::Rounded || number.to_string() == text;
            whole(&digits).or_else(|| decimal(&digits).filter(kept)).map(Json::Number)
        }
        _ => None,
    }
}

fn whole(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let size = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Number::from_i128(if text.starts_with('-') { -size } else { size })
}

/// A whole one, such as `3.0`, loses its point on the way through kubectl, and so fits an integer field.
fn decimal(text: &str) -> Option<Number> {
    const EXACT_UP_TO: f64 = 9e15;
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    if number.fract() == 0.0 && number.abs() < EXACT_UP_TO {
        return Some((number as i64).into());
    }
    Number::from_f64(number)
}
