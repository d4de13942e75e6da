//! Bodies that are large, or that stall.

use std::{
    convert::Infallible,
    fs,
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use bytes::Bytes;
use clawcrew::store::incoming::{Incoming, IncomingError, Place};
use futures_util::{StreamExt, stream};

use super::names;
use crate::support::{model::*, service::*};

#[test]
#[cfg(target_os = "linux")]
fn stalled_uploads_hold_no_memory_and_are_ended() {
    let service = Team::new(&FakeModel::answering([]), &["boss"]).serve();
    let resident = || {
        let status = fs::read_to_string(format!("/proc/{}/status", service.pid())).unwrap();
        status
            .split("RssAnon:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
            << 10
    };
    let (before, address) = (resident(), service.url.trim_start_matches("http://"));
    let stalled = ["/api/v1/files", "/v1/chat/completions"]
        .repeat(2)
        .into_iter()
        .map(|path| {
            let mut socket = TcpStream::connect(address).unwrap();
            let head = format!(
                "host: {address}\r\nauthorization: Bearer {}\r\ncontent-length: 30000000",
                service.token
            );
            write!(socket, "POST {path} HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
            socket.write_all(&vec![b' '; 25_000_000]).unwrap();
            socket
        });
    let stalled = Vec::from_iter(stalled);
    assert!(resident() < before + 25_000_000, "{before} to {}", resident());
    for mut socket in stalled {
        let mut answer = [0; 12];
        socket.set_read_timeout(Some(2 * PATIENCE)).unwrap();
        socket.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, b"HTTP/1.1 408");
    }
    assert_eq!(names(&service.home.path("store/files")), [""; 0]);
}

#[test]
fn a_body_comes_back_whole_or_says_why_not() {
    let folder = tempfile::tempdir().unwrap();
    let place = |reserve| Place {
        folder: folder.path().into(),
        reserve,
    };
    let chunks = |count: u8| stream::iter(0..count).map(|it| Ok::<_, Infallible>(Bytes::from(vec![it; 100_000])));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        for count in [0, 2, 3, 9] {
            let body = Incoming::receive(chunks(count), 900_000, &place(0)).await.unwrap();
            assert!(body.into_memory().await.unwrap() == Vec::from_iter((0..count).flat_map(|it| vec![it; 100_000])));
        }
        assert!(matches!(
            Incoming::receive(chunks(10), 900_000, &place(0)).await,
            Err(IncomingError::TooLarge)
        ));
        assert!(matches!(
            Incoming::receive(chunks(3), 900_000, &place(1 << 60)).await,
            Err(IncomingError::DiskFull)
        ));
        // A sender that drips is ended though it is never silent for long.
        let drops = stream::repeat(Ok::<_, Infallible>(Bytes::from("x"))).then(async |drop| {
            tokio::time::sleep(Duration::from_millis(100)).await;
            drop
        });
        assert!(matches!(
            Incoming::receive(drops, 900_000, &place(0)).await,
            Err(IncomingError::Stalled)
        ));
    });
}
