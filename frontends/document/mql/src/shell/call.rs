//! The arguments of one method call.

use super::syntax::Link;
use crate::code::FAILED_TO_PARSE;
use crate::{Doc, Result, Text, Value, bail, ensure, error, suggestion};

/// A called link.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) name: &'a str,
    pub(super) arguments: &'a [Value],
}

impl<'a> Call<'a> {
    pub(super) fn of(link: &'a Link) -> Result<Self> {
        let arguments = link
            .arguments
            .as_deref()
            .ok_or_else(|| error!(FAILED_TO_PARSE, "'{}' must be called, with ()", link.name))?;
        Ok(Self { name: &link.name, arguments })
    }

    pub(super) fn get(self, number: usize) -> Value {
        self.arguments.get(number).cloned().unwrap_or_default()
    }

    pub(super) fn required(self, number: usize) -> Result<Value> {
        self.get(number).present().ok_or_else(|| {
            error!(FAILED_TO_PARSE, "{} needs at least {} argument(s)", self.name, number + 1)
        })
    }

    /// Refuses arguments that nothing would read.
    pub(super) fn at_most(self, most: usize) -> Result<Self> {
        ensure!(
            self.arguments.len() <= most,
            FAILED_TO_PARSE,
            "{} takes at most {most} arguments here; put several documents in one array, and all options in one object",
            self.name
        );
        Ok(self)
    }

    /// A filter or options, which may be left out.
    pub(super) fn doc(self, number: usize) -> Result<Doc> {
        match self.get(number) {
            Value::Doc(doc) => Ok(doc),
            absent if absent.is_nullish() => Ok(Doc::new()),
            other => bail!(
                FAILED_TO_PARSE,
                "argument {} of {} must be an object, not {other}",
                number + 1,
                self.name
            ),
        }
    }

    /// The filter of a write. Left out or null, it must not stand for every document.
    pub(super) fn filter(self) -> Result<Doc> {
        let message = "needs a filter; {} matches every document";
        ensure!(!self.get(0).is_nullish(), FAILED_TO_PARSE, "{} {message}", self.name);
        self.doc(0)
    }

    /// Adds the caller's options to what the method itself decides, which they may not overrule.
    pub(super) fn with_options(self, fixed: Doc, options: Doc) -> Result<Doc> {
        if let Some(name) = options.names().find(|name| fixed.contains(name)) {
            bail!(FAILED_TO_PARSE, "{} takes no option '{name}'", self.name);
        }
        Ok(merged(fixed, options))
    }

    pub(super) fn text(self) -> Result<Text> {
        self.get(0)
            .as_str()
            .map(Text::from)
            .ok_or_else(|| error!(FAILED_TO_PARSE, "{} needs a name", self.name))
    }

    pub(super) fn unknown(self, known: &str) -> crate::Error {
        error!(
            FAILED_TO_PARSE,
            "the method {} is not supported{}",
            self.name,
            suggestion(self.name, known.split(' '))
        )
    }
}

pub(super) fn merged(command: Doc, options: Doc) -> Doc {
    Doc::merging(command.iter().chain(options.iter()))
}
