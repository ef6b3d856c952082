//! A socket at which the real commands reach a simulated cluster, in place of a daemon's.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use model::api::{Request, Response};
use wire::{decoders, frame};

/// Gives each request one response, from other threads, until the process ends. No notice is ever sent.
pub fn serve(socket: &Path, answer: impl Fn(Request) -> Response + Send + Sync + 'static) -> io::Result<()> {
    let listener = wire::local::listen(socket, 0o600)?;
    let answer = Arc::new(answer);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || serve_connection(stream, &*answer));
        }
    });
    Ok(())
}

fn serve_connection(mut stream: UnixStream, answer: &impl Fn(Request) -> Response) -> io::Result<()> {
    loop {
        let request = frame::read_with(&mut stream, frame::MAX_REQUEST_BYTES, decoders::request)?;
        stream.write_all(&frame::to_vec(&answer(request))?)?;
    }
}
