//! Values as they appear in error messages: close to what one types in the shell.

use std::fmt::{self, Debug, Display, Formatter};

use super::{Doc, Value};

/// Messages quote at most this many characters of a string or elements of a list.
const QUOTED: usize = 150;

impl Display for Value {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(number) => write!(out, "{number}"),
            Self::Long(number) => write!(out, "{number}"),
            Self::Double(number) => write!(out, "{number:?}"),
            Self::Decimal(number) => write!(out, "{number}"),
            Self::Bool(flag) => write!(out, "{flag}"),
            Self::String(text) | Self::Symbol(text) | Self::Code(text) => {
                let more = if text.chars().nth(QUOTED).is_some() { "..." } else { "" };
                write!(out, "\"{:.QUOTED$}{more}\"", &**text)
            }
            Self::Doc(doc) => Display::fmt(doc, out),
            Self::Array(items) => list(out, ['[', ']'], items.iter().map(Self::to_string)),
            Self::ObjectId(id) => write!(out, "ObjectId('{id}')"),
            Self::Date(millis) => write!(out, "new Date({millis})"),
            Self::Timestamp(bits) => write!(out, "Timestamp({}, {})", bits >> 32, *bits as u32),
            Self::Regex(regex) => write!(out, "/{}/{}", regex.0, regex.1),
            Self::Binary(subtype, bytes) => {
                write!(out, "BinData({subtype}, ")?;
                bytes.iter().take(QUOTED).try_for_each(|byte| write!(out, "{byte:02X}"))?;
                out.write_str(")")
            }
            other => out.write_str(other.type_name()),
        }
    }
}

impl Display for Doc {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        list(out, ['{', '}'], self.iter().map(|(name, value)| format!("{name}: {value}")))
    }
}

fn list(
    out: &mut Formatter<'_>,
    [open, close]: [char; 2],
    mut items: impl Iterator<Item = String>,
) -> fmt::Result {
    let mut shown: Vec<String> = items.by_ref().take(QUOTED).collect();
    shown.extend(items.next().map(|_| "...".to_owned()));
    if shown.is_empty() {
        return write!(out, "{open}{close}");
    }
    write!(out, "{open} {} {close}", shown.join(", "))
}

impl Debug for Value {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{self} ({})", self.type_name())
    }
}

impl Debug for Doc {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, out)
    }
}
