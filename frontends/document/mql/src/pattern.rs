//! Regular expressions with MongoDB's options, and a limit on the work that one may do.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use fancy_regex::{Regex, RegexBuilder};

use crate::{Context, Error, Result, Text, Value, bail, code, ensure, error};

const MAX_PATTERN_BYTES: usize = 32764;
const CACHED_PATTERNS: usize = 32;
/// The library tells no compiled size, but refuses to pass one. The last is its default.
const SIZE_CLASSES: [usize; 4] = [8 << 10, 128 << 10, 1 << 20, 10 << 20];

/// A compiled regular expression.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    source: Arc<(Text, Text)>,
    regex: Arc<Regex>,
    /// For text beyond ASCII, if the pattern has word boundaries. Spelling out PCRE's makes matching slower.
    beyond_ascii: Option<Arc<Regex>>,
    /// About what it takes: an automaton for each direction.
    bytes: usize,
}

thread_local! {
    /// Compiling costs far more than matching, and expressions ask anew for each document.
    static RECENT: RefCell<HashMap<(String, String), Pattern>> = RefCell::default();
}

impl Pattern {
    pub(crate) fn new(pattern: &str, options: &str) -> Result<Self> {
        let key = (pattern.to_owned(), options.to_owned());
        RECENT.with_borrow_mut(|recent| {
            if let Some(known) = recent.get(&key) {
                return Ok(known.clone());
            }
            let compiled = Self::compile(pattern, options)?;
            if recent.len() == CACHED_PATTERNS {
                recent.clear();
            }
            recent.insert(key, compiled.clone());
            Ok(compiled)
        })
    }

    /// Counts it as a part of the statement that is being parsed.
    pub(crate) fn kept(self, context: &Context) -> Result<Self> {
        context.count(self.bytes).map(|()| self)
    }

    fn compile(pattern: &str, options: &str) -> Result<Self> {
        ensure!(pattern.len() <= MAX_PATTERN_BYTES, 51091, "Regular expression is too long");
        ensure!(!pattern.contains('\0'), code::BAD_VALUE, "Regular expression holds a zero byte");
        if let Some(flag) = options.chars().find(|flag| !"imsxu".contains(*flag)) {
            bail!(51108, "invalid flag in regex options: {flag}");
        }
        let build_within = |translated: &str, size_limit| {
            RegexBuilder::new(translated)
                .delegate_size_limit(size_limit)
                .case_insensitive(options.contains('i'))
                .multi_line(options.contains('m'))
                .dot_matches_new_line(options.contains('s'))
                .ignore_whitespace(options.contains('x'))
                .build()
                .map(Arc::new)
                .map_err(|cause| error!(51091, "Regular expression is invalid: {cause}"))
        };
        let mut bytes = 0;
        let mut build = |translated: &str| {
            let [smaller @ .., largest] = SIZE_CLASSES;
            let attempt = |size| build_within(translated, size).map(|regex| (regex, size));
            let fitting = smaller.into_iter().find_map(|size| attempt(size).ok());
            let (regex, size) = fitting.map_or_else(|| attempt(largest), Ok)?;
            bytes += 2 * size;
            Ok::<_, Error>(regex)
        };
        let [plain, exact] = [false, true].map(|it| from_pcre(pattern, options, it));
        let regex = build(&plain)?;
        let beyond_ascii = (exact != plain).then(|| build(&exact)).transpose()?;
        Ok(Self { source: Arc::new((pattern.into(), options.into())), regex, beyond_ascii, bytes })
    }

    /// The compiled form that suits `text`.
    pub(crate) fn regex(&self, text: &str) -> &Regex {
        self.beyond_ascii.as_ref().filter(|_| !text.is_ascii()).unwrap_or(&self.regex)
    }

    pub(crate) fn is_match(&self, text: &str) -> Result<bool> {
        self.regex(text).is_match(text).map_err(gave_up)
    }

    /// A filter's test: a string that matches, or a stored regular expression that is the same.
    pub(crate) fn accepts(&self, value: &Value) -> Result<bool> {
        match value {
            Value::String(text) | Value::Symbol(text) => self.is_match(text),
            Value::Regex(stored) => Ok(*stored == self.source),
            _ => Ok(false),
        }
    }

    /// False if it is certain never to backtrack, and so never to need too much work.
    pub(crate) fn can_give_up(&self) -> bool {
        let (pattern, options) = &*self.source;
        let is_possessive = ["++", "*+", "?+", "}+"].iter().any(|it| pattern.contains(it));
        is_possessive || pattern.contains(['(', '\\', '$']) || options.contains(['m', 'x'])
    }

    /// The pattern as a BSON value.
    pub(crate) fn to_value(&self) -> Value {
        Value::Regex(self.source.clone())
    }

    /// What every match starts with, which bounds an index scan.
    pub(crate) fn prefix(&self) -> Prefix {
        let (pattern, options) = &*self.source;
        let anchored = pattern.strip_prefix('^').or_else(|| pattern.strip_prefix("\\A"));
        let mut text = String::new();
        let Some(mut rest) =
            anchored.filter(|rest| !rest.contains('|') && !options.contains(['i', 'm', 'x']))
        else {
            return Prefix { text, is_all: false };
        };
        loop {
            let mut letters = rest.chars();
            let literal = match letters.next() {
                // The library reads `\<` and `\>` as the edges of a word.
                Some('\\') => {
                    letters.next().filter(|it| " !\"#$%&'()*+,-./:;=?@[\\]^_{}~".contains(*it))
                }
                other => other.filter(|letter| !"^$.[]()*+?{".contains(*letter)),
            };
            let Some(letter) = literal else { break };
            text.push(letter);
            rest = letters.as_str();
        }
        if rest.starts_with(['*', '?', '{']) {
            text.pop();
        }
        Prefix { text, is_all: matches!(rest, "" | ".*") }
    }
}

/// The literal start of a pattern.
pub(crate) struct Prefix {
    /// It may be empty.
    pub(crate) text: String,
    /// Whether every string that starts with it matches.
    pub(crate) is_all: bool,
}

pub(crate) fn gave_up(cause: fancy_regex::Error) -> Error {
    error!(51156, "Regular expression needs too much work: {cause}")
}

/// Rewrites where PCRE differs: its `\d`, `\w` and `\s` are ASCII, `\h` and `\v` are blanks,
/// `\0` starts an octal code, `\Q…\E` quotes, `{,n}` and a bracket inside a class are literal,
/// and `$` also matches before a final newline. With `ascii_boundaries`, `\b` follows its `\w`.
fn from_pcre(pattern: &str, options: &str, ascii_boundaries: bool) -> String {
    let (unicode, pattern) =
        pattern.strip_prefix("(*UCP)").map_or((false, pattern), |rest| (true, rest));
    let single_line = !options.contains('m') && !pattern.contains("(?m");
    let mut out = String::with_capacity(pattern.len());
    let mut class_start = None;
    let mut letters = pattern.chars();
    while let Some(letter) = letters.next() {
        let rest = letters.as_str();
        match (letter, class_start) {
            ('\\', _) => match letters.next() {
                Some('Q') => {
                    let (quoted, after) = rest[1..].split_once("\\E").unwrap_or((&rest[1..], ""));
                    out += &fancy_regex::escape(quoted);
                    letters = after.chars();
                }
                Some(class @ ('d' | 'w' | 's' | 'D' | 'W' | 'S')) if !unicode => {
                    out += if class.is_lowercase() { "[" } else { "[^" };
                    out += match class.to_ascii_lowercase() {
                        'd' => "0-9]",
                        'w' => "0-9A-Za-z_]",
                        _ => "\\t-\\r\\x20]",
                    };
                }
                Some(class @ ('h' | 'v' | 'H' | 'V')) => {
                    out += if class.is_lowercase() { "[" } else { "[^" };
                    out += match class.to_ascii_lowercase() {
                        'h' => "\\t\\x{180e}\\p{Zs}]",
                        _ => "\\n-\\r\\x{85}\\x{2028}\\x{2029}]",
                    };
                }
                Some(kind @ ('b' | 'B'))
                    if ascii_boundaries && !unicode && class_start.is_none() =>
                {
                    let [after_word, after_other] =
                        if kind == 'b' { ['!', '='] } else { ['=', '!'] };
                    let word = "[0-9A-Za-z_]";
                    out += &format!(
                        "(?-i:(?<={word})(?{after_word}{word})|(?<!{word})(?{after_other}{word}))"
                    );
                }
                Some('0') => {
                    let digits = rest.chars().take(3).map_while(|digit| digit.to_digit(8));
                    let (count, code) =
                        digits.fold((0, 0), |(count, code), digit| (count + 1, code * 8 + digit));
                    out += &format!("\\x{code:02x}");
                    letters = rest[count..].chars();
                }
                Some(plain @ ('<' | '>')) => out.push(plain),
                escaped => out.extend(std::iter::once('\\').chain(escaped)),
            },
            ('[', None) => {
                out.push('[');
                class_start = Some(out.len() + usize::from(rest.starts_with('^')));
            }
            ('[', Some(_)) => match rest.strip_prefix(':').and_then(|rest| rest.split_once(":]")) {
                Some((name, after)) => {
                    out += &format!("[:{name}:]");
                    letters = after.chars();
                }
                None => out += "\\[",
            },
            ('&' | '~', Some(_)) => out.extend(['\\', letter]),
            (']', Some(start)) if out.len() > start => {
                out.push(']');
                class_start = None;
            }
            ('{', None) if rest.starts_with(',') => out += "\\{",
            ('$', None) if single_line => out += "(?=\\n?\\z)",
            _ => out.push(letter),
        }
    }
    out
}
