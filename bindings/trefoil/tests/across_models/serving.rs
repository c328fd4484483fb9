//! A server of the Rust API ends when it is told to, and leaves nothing behind.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use trefoil::{Database, ErrorKind, ServeOptions};
use trefoil_engine::{inspect, queue};

#[test]
fn a_stopped_server_frees_its_ports_its_connections_and_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let db = Database::open(&path).unwrap();
    let server = db.serve(ServeOptions::new().free_ports().bucket("readings")).unwrap();
    assert_eq!(db.bucket_names().unwrap(), ["readings"]);
    let addresses = [server.mongo_address(), server.influx_address(), server.cql_address()];
    let mut clients = addresses.map(|address| TcpStream::connect(address).unwrap());
    clients[1].write_all(b"GET /ping HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let mut status = [0; 12];
    clients[1].read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 204");

    let taken = ServeOptions::new().free_ports().cql_port(addresses[2].port());
    assert_eq!(db.serve(taken).unwrap_err().kind(), ErrorKind::InUse);
    drop(db);
    assert_eq!(Database::open(&path).unwrap_err().kind(), ErrorKind::InUse);

    server.stop();
    for (mut client, address) in clients.into_iter().zip(addresses) {
        client.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        let ending = client.read_to_end(&mut Vec::new()).map_err(|cause| cause.kind());
        assert!(matches!(ending, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{ending:?}");
        TcpListener::bind(address).unwrap();
    }
    Database::open(&path).unwrap();
}

#[test]
fn a_bucket_that_cannot_be_folded_shows_in_health_and_the_metrics_until_it_is_dropped() {
    let db = Database::in_memory().unwrap();
    let server = db.serve(ServeOptions::new().free_ports().bucket("sound")).unwrap();
    let ask = |request: &str, body: &str| {
        let mut client = TcpStream::connect(server.influx_address()).unwrap();
        let headers =
            format!("Host: localhost\r\nConnection: close\r\nContent-Length: {}", body.len());
        write!(client, "{request} HTTP/1.1\r\n{headers}\r\n\r\n{body}").unwrap();
        std::io::read_to_string(client).unwrap()
    };
    let session = db.session();
    let broken =
        session.series().ensure_bucket(&session.organization().unwrap(), "broken").unwrap();
    let objects = inspect::objects(&db.engine().scope().read().unwrap()).unwrap();
    let id = objects.iter().find(|object| object.name.last().unwrap() == "broken").unwrap().id;
    db.engine().scope().write(|tx| queue::append(tx, id, vec![0xff])).unwrap();
    db.settle().unwrap();

    let health = ask("GET /health", "");
    assert!(health.starts_with("HTTP/1.1 200") && !health.contains("broken"), "{health}");
    assert!(health.contains("series folding") && health.contains("failing on 1 of"), "{health}");
    let failing = |count| format!("trefoil_failing_objects{{work=\"series folding\"}} {count}");
    assert!(ask("GET /metrics", "").contains(&failing(1)));
    assert!(ask("POST /api/v2/write?bucket=sound", "m v=1").starts_with("HTTP/1.1 204"));

    assert!(ask(&format!("DELETE /api/v2/buckets/{}", broken.id), "").starts_with("HTTP/1.1 204"));
    db.settle().unwrap();
    assert!(ask("GET /health", "").contains(r#""checks":[]"#));
    assert!(ask("GET /metrics", "").contains(&failing(0)));
}
