//! The three wire formats.

use trefoil_mql::{Doc, Text, doc};

use crate::database::{Database, scratch_with_points};
use crate::languages::MOST_ROWS;

pub(crate) fn mongo(input: &[u8]) -> bool {
    let (mut database, mut accepted) = (None, false);
    trefoil_mongo::fuzzing::converse(input, |command| {
        let session = &database.get_or_insert_with(Database::new).session;
        let reply = session.command(&Text::from_static("test"), command, None).and_then(|reply| {
            let rows = reply.into_rows().take(MOST_ROWS).map(|row| Ok(row?.doc));
            Ok(doc! { "rows": rows.collect::<trefoil_mql::Result<trefoil_mql::Value>>()? })
        });
        accepted |= reply.is_ok();
        let reply = reply.unwrap_or_else(|error| error.to_doc());
        // A client must be able to read whatever it is sent, short of the limit on nesting.
        if let Err(error) = Doc::from_bytes(reply.to_bytes()) {
            assert_eq!(error.code(), trefoil_mql::code::OVERFLOW, "{error}");
        }
        reply
    });
    accepted
}

pub(crate) fn mongo_seeds() -> Vec<Vec<u8>> {
    let command = doc! { "find": "c" }.to_vec();
    let header = [21 + command.len() as u32, 0, 0, 2013, 0].map(u32::to_le_bytes);
    vec![[header.as_flattened(), &[0], &command].concat()]
}

pub(crate) fn cql(input: &[u8]) -> bool {
    trefoil_cassandra::fuzzing::converse(input, &Database::with_keyspace().session) > 0
}

pub(crate) fn cql_seeds() -> Vec<Vec<u8>> {
    vec![b"\x04\0\0\0\x07\0\0\0\x0d\0\0\0\x06USE ks\0\x01\0".to_vec()]
}

/// The method and target, a header a line, a blank line and the body. Clients send a request again for
/// ever after a status from 500 up, so no request may be the cause of one.
pub(crate) fn http(input: &[u8]) -> bool {
    let head_bytes = input.windows(2).position(|pair| pair == b"\n\n").unwrap_or(input.len());
    let (head, body) = (String::from_utf8_lossy(&input[..head_bytes]), input.get(head_bytes + 2..));
    let mut lines = head.lines();
    let Some(request) = lines.next().and_then(|line| line.split_once(' ')) else { return false };
    let headers: Vec<_> = lines.filter_map(|line| line.split_once(": ")).collect();
    let status = trefoil_influx::fuzzing::status(
        &scratch_with_points(),
        request,
        &headers,
        body.unwrap_or(&[]),
    );
    assert!(status < Some(500), "{status:?}");
    status.is_some_and(|status| status < 300)
}
