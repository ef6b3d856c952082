//! Both ends of a session, joined over loopback.

use std::io::{Read, Write, pipe};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::thread::{JoinHandle, spawn};

use model::accounting::ExitStatus;
use model::job::Rendezvous;

use super::*;

fn listener() -> Listener {
    Listener::on_loopback().unwrap()
}

/// Plays the job's host. Gives the job's status, or why the user could not be reached.
fn host(rendezvous: Rendezvous, script: &'static str) -> JoinHandle<std::io::Result<ExitStatus>> {
    spawn(move || {
        let [(stdin, input), (output, stdout), (errors, stderr)] = [(); 3].map(|()| pipe().unwrap());
        let relay = Relay::call(
            &rendezvous,
            JobSide::Pipes { input: input.into(), output: output.into(), errors: errors.into() },
        )?;
        let (parent, message) = UnixStream::pair()?;
        spawn(move || relay.run(message));
        let streams = (Stdio::from(stdin), stdout, stderr);
        let mut job = Command::new("sh")
            .args(["-c", script])
            .stdin(streams.0)
            .stdout(streams.1)
            .stderr(streams.2)
            .process_group(0)
            .spawn()?;
        ParentMessage::Started(job.id() as i32).send(&parent)?;
        let status = job.wait()?;
        let status = status.code().map_or(ExitStatus::Signal(status.signal().unwrap_or(0)), ExitStatus::Code);
        let _ = ParentMessage::Ended(status).send(&parent);
        Ok(status)
    })
}

fn converse(mut listener: Listener, input: Vec<u8>) -> (Option<ExitStatus>, [Vec<u8>; 2]) {
    let [(source, mut feed), output, errors] = [(); 3].map(|()| pipe().unwrap());
    spawn(move || feed.write_all(&input));
    let readers = [output.0, errors.0].map(|mut stream| {
        spawn(move || {
            let mut bytes = Vec::new();
            stream.read_to_end(&mut bytes).map(|_| bytes).unwrap()
        })
    });
    let sinks = (output.1, errors.1);
    let user = UserSide {
        input: Some(source.as_fd()),
        output: sinks.0.as_fd(),
        errors: sinks.1.as_fd(),
        terminal: false,
        signals: None,
    };
    let status = listener.accept(&[]).unwrap().unwrap().run(user).unwrap();
    drop(sinks);
    (status, readers.map(|reader| reader.join().unwrap()))
}

#[test]
fn megabytes_go_there_and_back_byte_for_byte() {
    let listener = listener();
    let data = (0..3_000_000u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8).collect::<Vec<_>>();
    host(listener.rendezvous().clone(), "cat; echo done >&2; exit 7");
    let (status, [output, errors]) = converse(listener, data.clone());
    assert_eq!((status, &errors[..]), (Some(ExitStatus::Code(7)), &b"done\n"[..]));
    assert!(output == data);
}

#[test]
fn input_that_is_never_read_loses_no_output() {
    let listener = listener();
    host(listener.rendezvous().clone(), "head -c 2000000 /dev/zero");
    let (status, [output, _]) = converse(listener, vec![1; 5_000_000]);
    assert_eq!((status, output.len()), (Some(ExitStatus::Code(0)), 2_000_000));
}

#[test]
fn neither_a_wrong_token_nor_a_wrong_certificate_nor_silence_takes_the_session() {
    let other = listener();
    let listener = listener();
    let right = listener.rendezvous().clone();
    let _silent = TcpStream::connect(right.addresses[0]).unwrap();
    let user = spawn(move || converse(listener, Vec::new()));
    let certificate = other.rendezvous().certificate.clone();
    for wrong in [Rendezvous { token: "guess".into(), ..right.clone() }, Rendezvous { certificate, ..right.clone() }] {
        assert!(host(wrong, "echo wrong").join().unwrap().is_err());
    }
    host(right, "echo right");
    assert_eq!(user.join().unwrap().1[0], b"right\n");
}

#[test]
fn a_job_whose_user_goes_away_is_hung_up_on() {
    let mut listener = listener();
    let job = host(listener.rendezvous().clone(), "echo up; exec sleep 600");
    let (_, closed) = pipe().unwrap();
    let user = UserSide { input: None, output: closed.as_fd(), errors: closed.as_fd(), terminal: false, signals: None };
    assert!(listener.accept(&[]).unwrap().unwrap().run(user).is_err());
    assert!(matches!(job.join().unwrap().unwrap(), ExitStatus::Signal(_)));
}
