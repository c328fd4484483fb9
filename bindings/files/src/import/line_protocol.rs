//! Cuts line protocol into points, which the series model parses a batch at a time.

use std::io::{BufRead, Read};

use anyhow::{Result, ensure};
use trefoil_session::series::model::ends_inside_string;

use super::LONGEST_ITEM_BYTES;
use super::batches::Item;
use super::input::utf8;

/// Yields the text of each point and comment.
pub(super) fn read(mut input: impl BufRead) -> impl Iterator<Item = Item<String>> {
    let mut lines_read = 0;
    let items = std::iter::from_fn(move || {
        let position = lines_read + 1;
        let content = next_point(&mut input, &mut lines_read).transpose()?;
        Some(Item { position, bytes: content.as_ref().map_or(0, String::len), content })
    });
    items.filter(|item| !item.content.as_ref().is_ok_and(String::is_empty))
}

fn next_point(input: &mut impl BufRead, lines_read: &mut u64) -> Result<Option<String>> {
    let mut input = input.take(LONGEST_ITEM_BYTES as u64 + 1);
    let mut bytes = Vec::new();
    loop {
        let start = bytes.len();
        *lines_read += 1;
        if input.read_until(b'\n', &mut bytes)? == 0
            || !ends_inside_string(&bytes[start..], start > 0)
        {
            break;
        }
    }
    ensure!(
        bytes.len() <= LONGEST_ITEM_BYTES,
        "the line is longer than the limit of {LONGEST_ITEM_BYTES} bytes"
    );
    let text = utf8(&bytes)?;
    Ok((!text.is_empty()).then(|| text.trim_start_matches('\u{feff}').trim_ascii().to_owned()))
}
