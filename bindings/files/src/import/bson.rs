//! Reads what `mongodump` saves of a collection: its documents, one after another.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, ensure};
use trefoil_session::documents::{Doc, MAX_DOCUMENT_BYTES};

use super::batches::Item;

const ARCHIVE_MAGIC: usize = 0x8199_e26d;
const CUT_SHORT: &str = "the file ends inside the document";

pub(super) fn read(mut input: impl BufRead) -> impl Iterator<Item = Item<Doc>> {
    (1..).map_while(move |position| {
        let content = next_document(&mut input).transpose()?;
        Some(Item { position, bytes: content.as_ref().map_or(0, Doc::size), content })
    })
}

fn next_document(input: &mut impl BufRead) -> Result<Option<Doc>> {
    let mut bytes = Vec::new();
    if input.take(4).read_to_end(&mut bytes)? == 0 {
        return Ok(None);
    }
    let length = u32::from_le_bytes(*bytes.first_chunk().context(CUT_SHORT)?) as usize;
    ensure!(
        length != ARCHIVE_MAGIC,
        "this is an archive; run mongodump without --archive, and import each .bson file"
    );
    ensure!(
        (5..=MAX_DOCUMENT_BYTES).contains(&length),
        "not BSON: no document has a length of {length} bytes"
    );
    input.take(length as u64 - 4).read_to_end(&mut bytes)?;
    ensure!(bytes.len() == length, CUT_SHORT);
    Ok(Some(Doc::from_bytes(bytes.into())?))
}
