//! The `strings` and `regexp` packages. As in Go, positions count bytes; only `strlen` and
//! `substring` count characters.

use std::rc::Rc;

use trefoil_series::Pattern;

use crate::Result;
use crate::error::bail;
use crate::library::natives;
use crate::runtime::{Call, Name, Native, Value};

pub(crate) static STRINGS: &[Native] = natives! {
    "toUpper"("v") => |call| Ok(subject(call)?.to_uppercase()),
    "toTitle"("v") => |call| Ok(subject(call)?.to_uppercase()),
    "toLower"("v") => |call| Ok(subject(call)?.to_lowercase()),
    "title"("v") => |call| Ok(capitalize_words(&subject(call)?)),
    "trimSpace"("v") => |call| Ok(Value::from(subject(call)?.trim())),
    "trim"("v cutset") => |call| with(call, "cutset", |text, set| text.trim_matches(|it| set.contains(it)).into()),
    "trimLeft"("v cutset") => |call| with(call, "cutset", |text, set| text.trim_start_matches(|it| set.contains(it)).into()),
    "trimRight"("v cutset") => |call| with(call, "cutset", |text, set| text.trim_end_matches(|it| set.contains(it)).into()),
    "trimPrefix"("v prefix") => |call| with(call, "prefix", |text, prefix| text.strip_prefix(prefix).unwrap_or(text).into()),
    "trimSuffix"("v suffix") => |call| with(call, "suffix", |text, suffix| text.strip_suffix(suffix).unwrap_or(text).into()),
    "hasPrefix"("v prefix") => |call| with(call, "prefix", |text, prefix| text.starts_with(prefix).into()),
    "hasSuffix"("v suffix") => |call| with(call, "suffix", |text, suffix| text.ends_with(suffix).into()),
    "containsStr"("v substr") => |call| with(call, "substr", |text, part| text.contains(part).into()),
    "containsAny"("v chars") => |call| with(call, "chars", |text, set| text.contains(|it| set.contains(it)).into()),
    "equalFold"("v t") => |call| with(call, "t", |text, other| (text.to_lowercase() == other.to_lowercase()).into()),
    "compare"("v t") => |call| with(call, "t", |text, other| (text.cmp(other) as i64).into()),
    "countStr"("v substr") => |call| with(call, "substr", |text, part| (text.matches(part).count() as i64).into()),
    "index"("v substr") => |call| with(call, "substr", |text, part| place(text.find(part))),
    "lastIndex"("v substr") => |call| with(call, "substr", |text, part| place(text.rfind(part))),
    "indexAny"("v chars") => |call| with(call, "chars", |text, set| place(text.find(|it| set.contains(it)))),
    "lastIndexAny"("v chars") => |call| with(call, "chars", |text, set| place(text.rfind(|it| set.contains(it)))),
    "isDigit"("v") => |call| character(call).map(char::is_numeric),
    "isLetter"("v") => |call| character(call).map(char::is_alphabetic),
    "isLower"("v") => |call| character(call).map(char::is_lowercase),
    "isUpper"("v") => |call| character(call).map(char::is_uppercase),
    "strlen"("v") => |call| Ok(subject(call)?.chars().count() as i64),
    "substring"("v start end") => |call| {
        let (start, end) = (call.get::<i64>("start")?.max(0) as usize, call.get::<i64>("end")?.max(0) as usize);
        Ok(subject(call)?.chars().take(end).skip(start).collect::<String>())
    },
    "repeat"("v i") => |call| {
        let (text, count): (Name, usize) = (subject(call)?, call.get("i")?);
        Value::check_size(text.len().saturating_mul(count)).map(|()| text.repeat(count))
    },
    "replace"("v t u i") => |call| replace(call, count(call)?),
    "replaceAll"("v t u") => |call| replace(call, usize::MAX),
    "split"("v t") => |call| split(call, usize::MAX, false),
    "splitAfter"("v t") => |call| split(call, usize::MAX, true),
    "splitN"("v t i") => |call| split(call, count(call)?, false),
    "splitAfterN"("v t i") => |call| split(call, count(call)?, true),
    "joinStr"("arr v") => |call| {
        let (parts, separator): (Vec<Name>, Name) = (call.get("arr")?, subject(call)?);
        Value::check_size(parts.len().saturating_mul(separator.len())).map(|()| parts.join(&separator))
    },
};

pub(crate) static REGEXP: &[Native] = natives! {
    "compile"("v") => |call| Ok(Value::Regex(Pattern::new(&subject(call)?)?.into())),
    "getString"("r") => |call| Ok(Value::from(pattern(call)?.as_str())),
    "quoteMeta"("v") => |call| {
        let quoted = |it: char| r"\.+*?()|[]{}^$".contains(it).then_some('\\').into_iter().chain([it]);
        Ok(subject(call)?.chars().flat_map(quoted).collect::<String>())
    },
    "matchRegexpString"("r v") => |call| Ok(pattern(call)?.is_match(&subject(call)?)),
    "findString"("r v") => |call| Ok(Value::from(pattern(call)?.find(&subject(call)?).map_or("", |found| found.as_str()))),
    "findStringIndex"("r v") => |call| {
        let ends = pattern(call)?.find(&subject(call)?).map(|found| [found.start(), found.end()]);
        Value::array(ends.into_iter().flatten().map(|at| Value::Int(at as i64)).collect())
    },
    "replaceAllString"("r v t") => |call| {
        let (text, template): (Name, Name) = (subject(call)?, call.get("t")?);
        let (mut replaced, mut done) = (String::new(), 0);
        Value::check_size(template.matches('$').count().saturating_mul(text.len()))?;
        for captures in pattern(call)?.captures_iter(&text) {
            let found = captures.get_match();
            replaced.push_str(&text[std::mem::replace(&mut done, found.end())..found.start()]);
            captures.expand(&template, &mut replaced);
            Value::check_size(replaced.len())?;
            call.context.tick()?;
        }
        Ok(replaced + &text[done..])
    },
    "splitRegexp"("r v i") => |call| array(pattern(call)?.splitn(&subject(call)?, count(call)?)),
};

fn subject(call: &Call) -> Result<Name> {
    call.get("v")
}

fn pattern(call: &Call) -> Result<Rc<Pattern>> {
    call.get("r")
}

fn with(call: &Call, other: &str, compute: fn(&str, &str) -> Value) -> Result<Value> {
    Ok(compute(&subject(call)?, &call.get::<Name>(other)?))
}

/// The argument `i`, where a negative number means no limit.
fn count(call: &Call) -> Result<usize> {
    Ok(call.get::<i64>("i")?.try_into().unwrap_or(usize::MAX))
}

fn place(found: Option<usize>) -> Value {
    Value::Int(found.map_or(-1, |at| at as i64))
}

fn character(call: &Call) -> Result<char> {
    let text = subject(call)?;
    let Ok(character) = text.parse() else { bail!("{text:?} is not a single character") };
    Ok(character)
}

fn capitalize_words(text: &str) -> String {
    let mut titled = String::new();
    for character in text.chars() {
        match titled.ends_with(|last: char| last.is_alphanumeric() || last == '_') {
            true => titled.push(character),
            false => titled.extend(character.to_uppercase()),
        }
    }
    titled
}

fn replace(call: &Call, limit: usize) -> Result<String> {
    let (text, old, new): (Name, Name, Name) = (subject(call)?, call.get("t")?, call.get("u")?);
    Value::check_size(text.matches(&*old).take(limit).count().saturating_mul(new.len()))?;
    Ok(text.replacen(&*old, &new, limit))
}

/// At most `limit` parts, of which the last is the unsplit rest. An empty separator splits characters.
fn split(call: &Call, limit: usize, keep_separator: bool) -> Result<Value> {
    let (text, separator): (Name, Name) = (subject(call)?, call.get("t")?);
    let cuts = text.match_indices(&*separator).map(|(at, _)| at);
    let cuts = cuts
        .filter(|&at| !separator.is_empty() || at > 0 && at < text.len())
        .take(limit.saturating_sub(1));
    let mut start = 0;
    let parts = cuts.map(Some).chain((limit > 0).then_some(None)).map(|cut| {
        let Some(at) = cut else { return &text[start..] };
        let next = at + separator.len();
        &text[std::mem::replace(&mut start, next)..if keep_separator { next } else { at }]
    });
    array(parts)
}

fn array<'a>(parts: impl Iterator<Item = &'a str>) -> Result<Value> {
    let mut items = Vec::new();
    for part in parts {
        items.push(part.into());
        Value::check_size(size_of_val(items.as_slice()))?;
    }
    Value::array(items)
}
