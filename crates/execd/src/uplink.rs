//! Keeping the link to the master up.

use std::io;
use std::time::Duration;

use model::Name;
use tokio_rustls::TlsConnector;
use wire::manifest::Manifest;
use wire::{Cell, frame, link};

use crate::daemon::{Event, Events};

const RETRY: (Duration, Duration) = (Duration::from_millis(20), Duration::from_millis(500));

pub async fn maintain(cell: Cell, host: Name, tls: TlsConnector, events: Events) {
    let (mut pause, mut last_problem) = (RETRY.0, String::new());
    loop {
        let started = tokio::time::Instant::now();
        let problem =
            converse(&cell, &host, &tls, &events).await.err().map_or("it was closed".into(), |error| error.to_string());
        if started.elapsed() > RETRY.1 {
            pause = RETRY.0;
        }
        if problem != last_problem || pause == RETRY.0 {
            tracing::warn!("no link to the master: {problem}");
        }
        events.send(Event::Unlinked(problem.clone()));
        tokio::time::sleep(pause).await;
        (pause, last_problem) = ((pause * 2).min(RETRY.1), problem);
    }
}

async fn converse(cell: &Cell, host: &Name, tls: &TlsConnector, events: &Events) -> io::Result<()> {
    // Read anew each time: the master may have picked its port since.
    let cell = cell.clone();
    let manifest = tokio::task::spawn_blocking(move || Manifest::read(&cell)).await??;
    let at_master =
        |error: io::Error| io::Error::new(error.kind(), format!("{}:{}: {error}", manifest.address, manifest.port));
    let (mut reader, mut writer) = tokio::io::split(link::connect(&manifest, tls, host).await.map_err(at_master)?);
    let (outbox, outgoing) = link::outbox();
    events.send(Event::Linked(outbox));
    let reading = async {
        loop {
            events.send(Event::Master(
                frame::receive(&mut reader, frame::MAX_FRAME_BYTES, wire::decoders::downstream).await?,
            ));
        }
    };
    let ended: io::Result<()> = tokio::select! {
        ended = reading => ended,
        ended = outgoing.write_to(&mut writer, |_| {}) => ended,
    };
    ended.or_else(|error| if error.kind() == io::ErrorKind::UnexpectedEof { Ok(()) } else { Err(at_master(error)) })
}
