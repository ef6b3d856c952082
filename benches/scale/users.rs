//! Users, who submit through one login node's link. Each has two classes of request.

use std::sync::Arc;

use anyhow::{Result, bail};
use cell::Cell;
use model::api::{Request, Response, Submission};
use model::job::{JobSpec, Owner, Payload, ResourceSpec, Shape, SlotRange, Variable};
use model::{Name, NameValue, TaskRange};
use tokio::io::{AsyncWriteExt, BufReader};
use wire::identity::Authority;
use wire::link::{Downstream, HostStream, Upstream};
use wire::{decoders, frame};

use crate::Size;

/// So many submissions at most wait for their answers.
const WINDOW: usize = 2048;

pub fn name(user: usize) -> Name {
    format!("user{user:04}").into()
}

pub struct Users {
    link: BufReader<HostStream>,
    classes: Vec<(Arc<Owner>, Arc<ResourceSpec>)>,
    pub submitted: usize,
}

/// Of twenty classes, one spans hosts, two want several slots of one host, and two a licence. No two are equal.
fn class(number: usize) -> (Arc<Owner>, Arc<ResourceSpec>) {
    let parallel =
        |pe: &str, slots| Shape::Parallel { pe: pe.into(), slots: vec![SlotRange { min: slots, max: slots }] };
    let shape = match number % 20 {
        1 => parallel("mpi", 4),
        7 => parallel("smp", 2),
        13 => parallel("smp", 4),
        _ => Shape::Serial,
    };
    let mut hard = vec![
        NameValue::new("h_rt", (3600 * (1 + number % 23) + number).to_string()),
        NameValue::new("m_mem_free", format!("{}G", 1 + number % 5)),
    ];
    hard.extend((number % 10 == 4).then(|| NameValue::new("licence", "1")));
    let (user, id) = (name(number / 2), 10_000 + number as u32 / 2);
    (
        Owner { user, uid: id, group: "users".into(), gid: 100 }.into(),
        ResourceSpec { hard, shape, ..ResourceSpec::default() }.into(),
    )
}

impl Users {
    pub async fn connect(cell: &Cell, size: Size) -> Result<Self> {
        let link = crate::hosts::call(cell, &Authority::load(cell)?.identity(crate::site::LOGIN, 0)?).await?;
        Ok(Self { link: BufReader::new(link), classes: (0..2 * size.users).map(class).collect(), submitted: 0 })
    }

    /// Each class in turn.
    pub async fn submit(&mut self, jobs: usize) -> Result<()> {
        let (mut sent, mut answered) = (0, 0);
        while answered < jobs {
            if sent - answered <= WINDOW / 2 && sent < jobs {
                let (mut frames, count) = (Vec::new(), jobs.min(answered + WINDOW) - sent);
                (0..count).try_for_each(|_| frame::encode(&self.request(None), &mut frames))?;
                sent += count;
                self.send(&frames).await?;
            }
            self.answer().await?;
            answered += 1;
        }
        Ok(())
    }

    pub async fn submit_array(&mut self, tasks: u32) -> Result<()> {
        let frame = frame::to_vec(&self.request(Some(TaskRange { first: 1, last: tasks, step: 1 })))?;
        self.send(&frame).await?;
        self.answer().await
    }

    async fn send(&mut self, frames: &[u8]) -> Result<()> {
        self.link.write_all(frames).await?;
        Ok(self.link.flush().await?)
    }

    async fn answer(&mut self) -> Result<()> {
        match frame::receive(&mut self.link, frame::MAX_FRAME_BYTES, decoders::downstream).await? {
            Downstream::Response { response: Response::Reply(_), .. } => Ok(()),
            other => bail!("a submission got the answer {other:?}"),
        }
    }

    /// What `qsub job.sh NUMBER` would send.
    fn request(&mut self, array: Option<TaskRange>) -> Upstream {
        let (owner, resources) = self.classes[self.submitted % self.classes.len()].clone();
        self.submitted += 1;
        let mut payload = Payload { script: Some("#!/bin/sh\nexec simulate \"$1\"\n".into()), ..Payload::default() };
        (payload.command.program, payload.command.arguments) =
            ("job.sh".into(), vec![self.submitted.to_string().into()]);
        let home = format!("/home/{}", owner.user);
        let origin =
            [("HOME", &*home), ("WORKDIR", &home), ("PATH", "/usr/local/bin:/usr/bin:/bin"), ("SHELL", "/bin/sh")];
        payload.environment.origin = origin.map(|(name, value)| Variable::new(name, value)).into();
        let spec = JobSpec { name: "job.sh".into(), resources, array, ..JobSpec::default() };
        let submission =
            Submission { spec, payload: payload.into(), token: Some(fastrand::u64(..)), ..Submission::default() };
        Upstream::Request {
            client: (self.submitted % WINDOW) as u64,
            owner,
            request: Request::Submit(submission.into()),
        }
    }
}
