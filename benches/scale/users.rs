//! Users, who submit through one login node's link. No two jobs ask for the same.

use std::sync::Arc;

use anyhow::{Result, bail};
use cell::Cell;
use model::api::{Request, Response, Submission};
use model::job::{Condition, Dependency, JobSpec, Owner, Payload, ResourceSpec, Shape, SlotRange, Variable};
use model::{Name, NameValue, TaskRange};
use tokio::io::{AsyncWriteExt, BufReader};
use wire::identity::Authority;
use wire::link::{Downstream, HostStream, Upstream};
use wire::{decoders, frame};

use crate::Size;
use crate::hosts::{self, Master};

/// So many submissions at most wait for their answers.
const WINDOW: usize = 2048;

pub fn name(user: usize) -> Name {
    format!("user{user:04}").into()
}

pub struct Users {
    link: BufReader<HostStream>,
    owners: Vec<Arc<Owner>>,
    random: fastrand::Rng,
    /// Also the id of the last job.
    pub submitted: usize,
}

/// Each job has its own memory and time, as a workflow manager gives them. Every tenth user runs parallel jobs, of which
/// one in a hundred spans many hosts, and another tenth need a licence.
fn resources(user: usize, random: &mut fastrand::Rng) -> ResourceSpec {
    let parallel =
        |pe: &str, slots| Shape::Parallel { pe: pe.into(), slots: vec![SlotRange { min: slots, max: slots }] };
    let shape = match (user % 10, random.u32(..100)) {
        (1, 0) => parallel("mpi", 128),
        (1, 1..30) => parallel("mpi", 4),
        (1, 30..70) => parallel("smp", 2),
        (1, _) => parallel("smp", 4),
        _ => Shape::Serial,
    };
    let mut hard = vec![
        NameValue::new("h_rt", random.u32(1800..86_400).to_string()),
        NameValue::new("m_mem_free", format!("{}M", random.u32(500..7000))),
    ];
    if user % 10 == 4 {
        hard.push(NameValue::new("licence", "1"));
    }
    ResourceSpec { hard, shape, ..ResourceSpec::default() }
}

impl Users {
    pub async fn connect(cell: &Cell, size: Size) -> Result<Self> {
        let link = hosts::call(cell, &Authority::load(cell)?.identity(crate::site::LOGIN, 0)?, Master::First).await?;
        let owner = |user| Owner { user: name(user), uid: 10_000 + user as u32, group: "users".into(), gid: 100 };
        let owners = (0..size.users).map(owner).map(Arc::new).collect();
        Ok(Self { link: BufReader::new(link), owners, random: fastrand::Rng::with_seed(1), submitted: 0 })
    }

    /// Each user in turn.
    pub async fn submit(&mut self, jobs: usize) -> Result<()> {
        let mut sent = 0;
        for answered in 0..jobs {
            if sent - answered <= WINDOW / 2 && sent < jobs {
                let mut frames = Vec::new();
                while sent < jobs.min(answered + WINDOW) {
                    frame::encode(&self.request(None), &mut frames)?;
                    sent += 1;
                }
                self.send(&frames).await?;
            }
            self.answer().await?;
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
        loop {
            match frame::receive(&mut self.link, frame::MAX_FRAME_BYTES, decoders::downstream).await? {
                Downstream::Response { response: Response::Reply(_), .. } => return Ok(()),
                Downstream::Welcome(_) => {}
                other => bail!("a submission got the answer {other:?}"),
            }
        }
    }

    /// What `qsub job.sh NUMBER` would send. One job in ten waits for its user's last one.
    fn request(&mut self, array: Option<TaskRange>) -> Upstream {
        let user = self.submitted % self.owners.len();
        let owner = self.owners[user].clone();
        self.submitted += 1;
        let mut payload = Payload { script: Some("#!/bin/sh\nexec simulate \"$1\"\n".into()), ..Payload::default() };
        payload.command.program = "job.sh".into();
        payload.command.arguments = vec![self.submitted.to_string().into()];
        let home = format!("/home/{}", owner.user);
        let origin =
            [("HOME", &*home), ("WORKDIR", &home), ("PATH", "/usr/local/bin:/usr/bin:/bin"), ("SHELL", "/bin/sh")];
        payload.environment.origin = origin.map(|(name, value)| Variable::new(name, value)).into();
        let resources = resources(user, &mut self.random).into();
        let mut spec = JobSpec { name: "job.sh".into(), resources, array, ..JobSpec::default() };
        if self.submitted > self.owners.len() && self.random.u8(..10) == 0 {
            let on = (self.submitted - self.owners.len()).to_string().into();
            spec.dependencies.push(Dependency { on, condition: Condition::Ended, task: None });
        }
        let token = Some(self.random.u64(..));
        let submission = Submission { spec, payload: payload.into(), token, ..Submission::default() };
        Upstream::Request {
            client: (self.submitted % WINDOW) as u64,
            owner,
            request: Request::Submit(submission.into()),
        }
    }
}
