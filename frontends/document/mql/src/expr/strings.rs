//! Operators on strings.

use trefoil_common::calendar::Zone;

use super::function::{Args, Function, binary, named, null_if, positional, unary, until_null};
use super::{date_text, printing};
use crate::pattern::{Pattern, gave_up};
use crate::value::memory::{ALLOCATION_BYTES, ELEMENT_BYTES};
use crate::{Result, Value, bail, doc, ensure, error};

pub(super) const FUNCTIONS: &[Function] = &[
    until_null("$concat", concatenate),
    unary("$toUpper", |args| Ok(coerced(args, 0)?.to_ascii_uppercase().into())),
    unary("$toLower", |args| Ok(coerced(args, 0)?.to_ascii_lowercase().into())),
    binary("$strcasecmp", |args| {
        Ok(Value::Int(
            coerced(args, 0)?.to_ascii_uppercase().cmp(&coerced(args, 1)?.to_ascii_uppercase())
                as i32,
        ))
    }),
    unary("$strLenBytes", |args| Ok(Value::count(args.text(0, 34473)?.len()))),
    unary("$strLenCP", |args| Ok(Value::count(args.text(0, 34471)?.chars().count()))),
    positional("$substr", 3, 3, byte_substring),
    positional("$substrBytes", 3, 3, byte_substring),
    positional("$substrCP", 3, 3, substring),
    positional("$indexOfBytes", 2, 4, byte_index),
    positional("$indexOfCP", 2, 4, index),
    binary("$split", split),
    named("$trim", "input chars?", |args| trim(args, true, true)).stopping_at_null(1),
    named("$ltrim", "input chars?", |args| trim(args, true, false)).stopping_at_null(1),
    named("$rtrim", "input chars?", |args| trim(args, false, true)).stopping_at_null(1),
    named("$replaceOne", "input find replacement", |args| replace(args, 1)),
    named("$replaceAll", "input find replacement", |args| replace(args, usize::MAX)),
    named("$regexMatch", "input regex options?", |args| {
        Ok(regex_arguments(args)?
            .map_or(Ok(false), |(pattern, input)| pattern.is_match(input))?
            .into())
    }),
    named("$regexFind", "input regex options?", |args| {
        Ok(regex_matches(args, 1)?.pop().unwrap_or(Value::Null))
    }),
    named("$regexFindAll", "input regex options?", |args| {
        Ok(regex_matches(args, usize::MAX)?.into())
    }),
];

/// The older operators accept numbers and dates for strings, and read null as empty.
fn coerced(args: &Args<'_>, number: usize) -> Result<String> {
    match &args[number] {
        value if value.is_nullish() => Ok(String::new()),
        Value::Double(number) => Ok(printing::general_format(*number, Some(6))),
        Value::Timestamp(bits) => {
            let clock =
                |pattern| date_text::format(pattern, (bits >> 32) as i64 * 1000, &Zone::UTC);
            let (month, day, time) = (clock("%b")?, clock("%d")?, clock("%H:%M:%S")?);
            Ok(format!("{month} {:>2} {time}:{}", day.trim_start_matches('0'), *bits as u32))
        }
        value @ (Value::Bool(_) | Value::ObjectId(_)) => Err(args.wrong(16007, "a string", value)),
        value => printing::scalar_text(value).ok_or_else(|| args.wrong(16007, "a string", value)),
    }
}

fn concatenate(args: &Args<'_>) -> Result<Value> {
    let mut joined = String::new();
    for (number, value) in args.values.iter().enumerate() {
        null_if!(value);
        let part = args.text(number, 16702)?;
        args.reserve(1, part.len())?;
        joined += part;
    }
    Ok(joined.into())
}

fn byte_substring(args: &Args<'_>) -> Result<Value> {
    let text = coerced(args, 0)?;
    let number = |number: usize, code| {
        args[number].as_f64().ok_or_else(|| args.wrong(code, "a number", &args[number]))
    };
    let (start, length) = (number(1, 16034)? as i64, number(2, 16035)? as i64);
    ensure!(start >= 0, 50752, "the start of {} cannot be negative", args.name);
    let start = (start as usize).min(text.len());
    let end = usize::try_from(length)
        .map_or(text.len(), |length| start.saturating_add(length).min(text.len()));
    ensure!(text.is_char_boundary(start), 28656, "{} starts inside a character", args.name);
    ensure!(text.is_char_boundary(end), 28657, "{} ends inside a character", args.name);
    Ok(text[start..end].into())
}

fn substring(args: &Args<'_>) -> Result<Value> {
    let (text, start, length) = (coerced(args, 0)?, args.int(1, 34450)?, args.int(2, 34452)?);
    ensure!(length >= 0, 34454, "the length of $substrCP cannot be negative");
    ensure!(start >= 0, 34455, "the start of $substrCP cannot be negative");
    Ok(text.chars().skip(start as usize).take(length as usize).collect::<String>().into())
}

fn byte_index(args: &Args<'_>) -> Result<Value> {
    null_if!(args[0]);
    let (text, wanted) = (args.text(0, 40091)?, args.text(1, 40092)?);
    let (start, end) = args.search_range(40096, 40097)?;
    let from =
        if wanted.is_empty() { start.min(text.len()) } else { text.ceil_char_boundary(start) };
    let found =
        text.get(from..).map_or(Some(0), |rest| rest.find(wanted)).map(|offset| from + offset);
    Ok(found
        .filter(|at| start <= text.len() && at + wanted.len() <= end)
        .map_or(Value::Int(-1), Value::count))
}

fn index(args: &Args<'_>) -> Result<Value> {
    null_if!(args[0]);
    let (text, wanted) = (args.text(0, 40093)?, args.text(1, 40094)?);
    let (start, end) = args.search_range(40096, 40097)?;
    let from = text.char_indices().nth(start).map(|letter| letter.0).or((start == 0).then_some(0));
    let found = from.and_then(|from| {
        Some(start + text[from..from + text[from..].find(wanted)?].chars().count())
    });
    Ok(found.filter(|&at| at < end).map_or(Value::Int(-1), Value::count))
}

fn split(args: &Args<'_>) -> Result<Value> {
    null_if!(args[0], args[1]);
    let (text, separator) = (args.text(0, 40085)?, args.text(1, 40086)?);
    ensure!(!separator.is_empty(), 40087, "$split needs a separator that is not empty");
    args.reserve(text.matches(separator).count(), ALLOCATION_BYTES + ELEMENT_BYTES)?;
    Ok(text.split(separator).collect())
}

fn trim(args: &Args<'_>, start: bool, end: bool) -> Result<Value> {
    null_if!(args[0]);
    let mut text = args.text(0, 50699)?;
    if args.any_null() {
        return Ok(Value::Null);
    }
    let chosen = args.given(1).map(|_| args.text(1, 50700)).transpose()?;
    let is_space = |letter| matches!(letter, '\0' | ' ' | '\t'..='\r' | '\u{a0}' | '\u{1680}' | '\u{2000}'..='\u{200a}');
    let unwanted =
        |letter: char| chosen.map_or_else(|| is_space(letter), |chosen| chosen.contains(letter));
    if start {
        text = text.trim_start_matches(unwanted);
    }
    Ok(if end { text.trim_end_matches(unwanted) } else { text }.into())
}

fn replace(args: &Args<'_>, most: usize) -> Result<Value> {
    let text = |number: usize, code| {
        if args[number].is_nullish() { Ok("") } else { args.text(number, code) }
    };
    let (input, find, replacement) = (text(0, 10503904)?, text(1, 10503903)?, text(2, 10503902)?);
    if args.any_null() {
        return Ok(Value::Null);
    }
    args.reserve(input.matches(find).take(most).count(), replacement.len())?;
    Ok(input.replacen(find, replacement, most).into())
}

/// The pattern and the input, unless one of them is null.
fn regex_arguments<'a>(args: &'a Args<'_>) -> Result<Option<(Pattern, &'a str)>> {
    let options = if args[2].is_nullish() { None } else { Some(args.text(2, 51106)?) };
    // An invalid pattern has another code here than in a filter.
    let compile = |pattern: &str, options: &str| {
        Pattern::new(pattern, options).map_err(|cause| match cause.code() {
            51091 => error!(51111, "{}: {cause}", args.name),
            _ => cause,
        })
    };
    let pattern = match (&args[1], options) {
        (Value::Regex(regex), Some(_)) if !regex.1.is_empty() => {
            bail!(51107, "{} has options both in regex and in options", args.name)
        }
        (Value::Regex(regex), _) => Some(compile(&regex.0, options.unwrap_or(&regex.1))?),
        (other, _) if other.is_nullish() => None,
        _ => Some(compile(args.text(1, 51105)?, options.unwrap_or(""))?),
    };
    let input = if args[0].is_nullish() { None } else { Some(args.text(0, 51104)?) };
    Ok(pattern.zip(input))
}

fn regex_matches(args: &Args<'_>, most: usize) -> Result<Vec<Value>> {
    let Some((pattern, input)) = regex_arguments(args)? else { return Ok(Vec::new()) };
    let mut found = Vec::new();
    // The byte at which the search goes on, and the last match as a byte and a character index.
    let (mut from, mut last_byte, mut last_index) = (0, 0, 0);
    let regex = pattern.regex(input);
    while found.len() < most && (from < input.len() || found.is_empty()) {
        let Some(groups) = regex.captures_from_pos(input, from).map_err(gave_up)? else {
            break;
        };
        let Some(whole) = groups.get(0) else { break };
        last_index += input[last_byte..whole.start()].chars().count();
        last_byte = whole.start();
        from = input.ceil_char_boundary(whole.end().max(whole.start() + 1));
        let captures: Value = groups
            .iter()
            .skip(1)
            .map(|group| group.map_or(Value::Null, |group| group.as_str().into()))
            .collect();
        let entry =
            doc! { "match": whole.as_str(), "idx": Value::count(last_index), "captures": captures };
        args.reserve(1, entry.memory() + 3 * ALLOCATION_BYTES)?;
        found.push(entry.into());
    }
    Ok(found)
}
