//! Cuts text into statements, knowing of each language only its brackets, quotes and comments.
//!
//! A semicolon ends any statement. Without one, CQL and InfluxQL run to an empty line, and the others
//! end with their line, unless it is plainly unfinished or the next starts with `|>` or `.method(`.

use std::io::{self, BufRead, Read};

use super::language::{Form, split_prefixes};

const LONGEST_STATEMENT_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Statement {
    /// Where it starts, from 1.
    pub(super) line: u64,
    /// As it was typed.
    pub(super) text: String,
    /// Without its comments and the semicolon that ends it. Empty for a line that holds no statement.
    pub(super) code: String,
    /// Whether somebody who has typed this much may well go on.
    awaits_more: bool,
}

/// Whether Enter, pressed after `typed`, runs it.
pub fn is_complete(typed: &str) -> bool {
    let text = format!("{typed}\n");
    let last = Statements::new(text.as_bytes()).map_while(Result::ok).last();
    last.is_none_or(|statement| !statement.awaits_more)
}

pub(super) struct Statements<R> {
    input: R,
    lines_read: u64,
    /// A line, or the end of one, that has been read but belongs to the next statement.
    ahead: Option<String>,
}

impl<R: BufRead> Statements<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, lines_read: 0, ahead: None }
    }

    fn next_line(&mut self, bytes_so_far: usize) -> io::Result<Option<String>> {
        if let Some(line) = self.ahead.take() {
            return Ok(Some(line));
        }
        self.lines_read += 1;
        let fault = |cause| io::Error::other(format!("line {}: {cause}", self.lines_read));
        let room = LONGEST_STATEMENT_BYTES.saturating_sub(bytes_so_far);
        let mut line = String::new();
        let length = self.input.by_ref().take(room as u64 + 1).read_line(&mut line);
        match length.map_err(|cause| fault(cause.to_string()))? {
            0 => Ok(None),
            length if length > room => Err(fault("the statement is longer than 64 MiB".into())),
            _ => {
                Ok(Some(line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into()))
            }
        }
    }

    fn next_statement(&mut self) -> io::Result<Option<Statement>> {
        let Some(first) = self.next_line(0)? else { return Ok(None) };
        let mut line = first.trim_start().to_owned();
        let mut statement = Statement { line: self.lines_read, ..Statement::default() };
        let form = Form::of(split_prefixes(&line));
        if line.starts_with('#') {
            return Ok(Some(Statement { text: line, ..statement }));
        } else if form == Form::Point {
            return Ok(Some(Statement { code: line.trim_end().into(), text: line, ..statement }));
        }
        let mut scanner = Scanner { form, code: String::new(), depth: 0, closer: None };
        loop {
            if let Some(end) = scanner.scan(&line) {
                let rest = line[end..].trim_start();
                if !rest.is_empty() && !is_comment(rest) {
                    self.ahead = Some(line.split_off(end));
                }
                statement.text += &line;
                break;
            }
            statement.text += &line;
            let is_open = scanner.depth > 0 || scanner.closer.is_some();
            let is_unfinished = is_open || scanner.is_unfinished();
            if !is_unfinished && (form == Form::Line || scanner.code.trim_start().is_empty()) {
                break;
            }
            let Some(next) = self.next_line(statement.text.len())? else {
                let is_bare_source =
                    scanner.code.starts_with("from(") && !scanner.code.contains("|>");
                statement.awaits_more = is_unfinished || is_bare_source || continues(&line);
                break;
            };
            let is_given_up = next.trim().is_empty() && form != Form::Batch;
            if !is_open && (is_given_up || !is_unfinished && !continues(&next)) {
                self.ahead = Some(next);
                break;
            }
            statement.text.push('\n');
            scanner.code.push('\n');
            line = next;
        }
        Ok(Some(Statement { code: scanner.code.trim().to_owned(), ..statement }))
    }
}

impl<R: BufRead> Iterator for Statements<R> {
    type Item = io::Result<Statement>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_statement().transpose()
    }
}

fn is_comment(text: &str) -> bool {
    text.starts_with("//") || text.starts_with("-- ") || text == "--"
}

/// Whether `line` carries on a pipeline or a chain of calls.
fn continues(line: &str) -> bool {
    let line = line.trim_start();
    let after_name = |rest: &str| rest.trim_start_matches(char::is_alphanumeric).starts_with('(');
    line.starts_with("|>") || line.strip_prefix('.').is_some_and(after_name)
}

struct Scanner {
    form: Form,
    code: String,
    /// How many brackets are open.
    depth: usize,
    /// What ends the open string or comment.
    closer: Option<&'static str>,
}

impl Scanner {
    /// Takes in one line, and returns where the statement has ended, if at a semicolon.
    fn scan(&mut self, line: &str) -> Option<usize> {
        let is_sql = matches!(self.form, Form::Sql | Form::Batch);
        let mut rest = line;
        while let Some(letter) = rest.chars().next() {
            let mut length = letter.len_utf8();
            let was_comment = self.closer == Some("*/");
            match (self.closer, letter) {
                (Some(closer), _) if rest.starts_with(closer) => {
                    (length, self.closer) = (closer.len(), None);
                }
                (Some(closer), '\\') if !was_comment => {
                    // InfluxQL has 'it\'s', but in CQL 'C:\' is a whole string.
                    let ends_cql = |after: &str| !after.starts_with(char::is_alphanumeric);
                    if !(is_sql && rest[1..].strip_prefix(closer).is_some_and(ends_cql)) {
                        length += rest[1..].chars().next().map_or(0, char::len_utf8);
                    }
                }
                (Some(_), _) => {}
                _ if is_comment(rest) || is_sql && rest.starts_with("--") => break,
                _ if rest.starts_with("/*") => (length, self.closer) = (2, Some("*/")),
                _ if is_sql && rest.starts_with("$$") => (length, self.closer) = (2, Some("$$")),
                (_, '/') if self.expects_value() => length = regex_length(rest).unwrap_or(1),
                (_, '\'') => self.closer = Some("'"),
                (_, '"') => self.closer = Some("\""),
                (_, '`') => self.closer = Some("`"),
                (_, '(' | '[' | '{') => self.depth += 1,
                (_, ')' | ']' | '}') => self.depth = self.depth.saturating_sub(1),
                (_, ';') if self.may_end() => return Some(line.len() - rest.len() + 1),
                _ => {}
            }
            let is_comment = was_comment || self.closer == Some("*/");
            self.code += if is_comment { " " } else { &rest[..length] };
            rest = &rest[length..];
        }
        None
    }

    fn may_end(&self) -> bool {
        match self.form {
            Form::Batch => {
                let last = self.code.trim_end().rsplit(char::is_whitespace).next();
                last.is_some_and(|word| word.eq_ignore_ascii_case("batch"))
            }
            // A semicolon inside brackets is a mistake there, and must not swallow what follows.
            Form::Sql => true,
            _ => self.depth == 0,
        }
    }

    fn expects_value(&self) -> bool {
        self.code.trim_end().ends_with(['(', '[', ',', ':', '=', '~'])
    }

    fn is_unfinished(&self) -> bool {
        match self.form {
            Form::Sql | Form::Batch => true,
            Form::Script => self.code.trim_end().ends_with(['>', '.', ',', '=', '+']),
            Form::Line | Form::Point => false,
        }
    }
}

/// The length of the regular expression at the start of `text`, if it closes.
fn regex_length(text: &str) -> Option<usize> {
    let mut is_escaped = true;
    let end = text.find(|letter| {
        let is_plain = !is_escaped;
        is_escaped = is_plain && letter == '\\';
        is_plain && letter == '/'
    });
    end.map(|at| at + 1)
}
