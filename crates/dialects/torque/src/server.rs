//! The cluster as Torque's commands reach it.

use std::sync::Arc;

use anyhow::Result;
use cell::Manifest;
use client::Client;
use model::api::{DetailQuery, JobDetail, JobKey, JobRef, Selection, Status, StatusQuery};
use model::config::Config;
use model::{JobId, Name, Timestamp};

use crate::fault::{Code, Fault};
use crate::ids::{self, Id, Index};

/// A connection, with the name that job ids end in.
pub struct Server {
    pub client: Client,
    /// What follows the number in a job's id.
    pub name: Name,
}

/// What listings are made against.
pub struct Site {
    pub server: Name,
    pub config: Arc<Config>,
    pub now: Timestamp,
}

impl Server {
    pub fn connect() -> Result<Self> {
        let client = Client::connect()?;
        Ok(Self { name: Manifest::read(client.cell())?.master, client })
    }

    /// Refuses the name of another server.
    pub fn must_be(&self, name: &str) -> Result<(), Fault> {
        if ids::is_server(name, &self.name) {
            return Ok(());
        }
        Err(Fault::plain(format_args!("cannot connect to server {name}: this cluster's only server is {}", self.name)))
    }

    /// The queue of `queue`, `@server` or `queue@server`.
    pub fn queue_of<'a>(&self, destination: &'a str) -> Result<Option<&'a str>, Fault> {
        let (queue, server) = destination.split_once('@').unwrap_or((destination, ""));
        self.must_be(server)?;
        Ok(Some(queue).filter(|queue| !queue.is_empty()))
    }

    /// Torque takes any priority from anyone. One above 0, and above what the job had, counts only from an operator.
    pub fn limit_priority(&mut self, spec: &mut model::job::JobSpec, before: i32) -> client::Result<()> {
        let allowed = before.max(0);
        if spec.resources.priority > allowed && !self.client.ping()?.is_operator {
            spec.resources_mut().priority = allowed;
        }
        Ok(())
    }

    pub fn site(&mut self) -> Result<Site> {
        Ok(Site { server: self.name.clone(), config: self.client.config()?, now: frontend::clock::now() })
    }

    /// Everyone's jobs, with the rest of what `query` asks for.
    pub fn survey(&mut self, query: StatusQuery) -> Result<(Site, Status)> {
        let status = self.client.status(StatusQuery { users: vec!["*".into()], ..query })?;
        Ok((Site { now: status.now, ..self.site()? }, status))
    }

    /// Those of the jobs that there are, with the parts that `query` asks for.
    pub fn details(&mut self, jobs: impl Iterator<Item = JobId>, query: DetailQuery) -> client::Result<Vec<JobDetail>> {
        let jobs: Vec<_> = jobs.map(|job| JobRef { key: JobKey::Id(job), tasks: None }).collect();
        if jobs.is_empty() {
            return Ok(Vec::new());
        }
        let selection = Selection { jobs, users: Vec::new() };
        Ok(self.client.details(DetailQuery { selection, ..query })?.jobs)
    }

    pub fn unknown(&self, id: Id) -> Fault {
        Code::UNKNOWN_JOB.about(id.at(&self.name))
    }

    /// A job whether or not it has ended. An index belongs only after an array.
    pub fn job(&mut self, id: Id, query: DetailQuery) -> Result<JobDetail, Fault> {
        match self.client.job(id.job, DetailQuery { finished: true, ..query }).map_err(Fault::from) {
            Ok(detail) if id.index == Index::None || detail.view.job.spec.array.is_some() => Ok(detail),
            Err(fault) if !fault.is(Code::UNKNOWN_JOB) => Err(fault),
            _ => Err(self.unknown(id)),
        }
    }

    /// Numbers are given out by each server, so another's must not stand for the job that has it here.
    pub fn read_id(&self, text: &str) -> Result<Id, Fault> {
        let id =
            Id::parse(text).ok_or_else(|| Fault::plain(format_args!("illegally formed job identifier: {text}")))?;
        if ids::is_of(text, &self.name) { Ok(id) } else { Err(Code::UNKNOWN_JOB.about(text)) }
    }
}
