//! Jobs, from the newest back, a page at a time.

use std::time::{Duration, Instant};

use client::{Client, Inside};
use frontend::clock;
use frontend::json::{Job, State, Summary};
use model::api::{JobPage, PageQuery, TaskState};
use model::{JobId, Name};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extractors::Query;
use crate::problem::Problem;
use crate::site::{Answered, User};

const USUAL_JOBS: usize = 100;
const MOST_JOBS: usize = 1000;
/// A search that has not filled its page by then gives what it has, and where to go on.
const SEARCH_TIME: Duration = Duration::from_millis(500);

/// Which jobs are listed.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Jobs with a task in this state. Without it, all that are not finished.
    #[param(inline)]
    state: Option<State>,
    /// The owner.
    user: Option<String>,
    /// A part of the name, the owner or the project, or the id.
    text: Option<String>,
    /// Jobs that run on this host.
    host: Option<String>,
    /// The `next` of the page before.
    before: Option<u64>,
    /// The most jobs on the page.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

/// It may be short, or empty, and still have a `next`.
#[derive(Serialize, ToSchema)]
struct Jobs {
    jobs: Vec<Job>,
    next: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct Summaries {
    summaries: Vec<Summary>,
    next: Option<u64>,
}

/// List jobs as `qstat --json` does
#[utoipa::path(get, path = "/jobs", params(Filter), responses((status = 200, description = "A page", body = Jobs)))]
pub async fn jobs(user: User, filter: Query<Filter>) -> Answered {
    user.answer(|client| {
        let page = search(client, filter?.0, true)?;
        let now = clock::now();
        Ok(Jobs {
            jobs: page.jobs.iter().flat_map(|view| Job::listed(view, now)).collect(),
            next: page.next.map(|id| id.0),
        })
    })
    .await
}

/// List jobs with one entry for each, however many tasks it has
#[utoipa::path(
    get, path = "/summaries",
    params(Filter),
    responses((status = 200, description = "A page", body = Summaries))
)]
pub async fn summaries(user: User, filter: Query<Filter>) -> Answered {
    user.answer(|client| {
        let page = search(client, filter?.0, false)?;
        Ok(Summaries { summaries: page.jobs.iter().map(Summary::from).collect(), next: page.next.map(|id| id.0) })
    })
    .await
}

fn search(client: &mut Client<Inside>, filter: Filter, priorities: bool) -> Result<JobPage, Problem> {
    let limit = filter.limit.unwrap_or(USUAL_JOBS);
    let is_finished = filter.state == Some(State::Finished);
    if !(1..=MOST_JOBS).contains(&limit) {
        return Err(Problem::invalid(format!("limit is from 1 to {MOST_JOBS}")));
    } else if is_finished && filter.host.is_some() {
        return Err(Problem::invalid("host picks among jobs that run, so it does not go with state=finished"));
    }
    for (name, value) in [("user", &filter.user), ("host", &filter.host)] {
        if value.as_ref().is_some_and(|value| value.trim().is_empty()) {
            return Err(Problem::invalid(format!("{name} is empty")));
        }
    }
    let query = PageQuery {
        state: filter.state.and_then(task_state),
        user: filter.user.map(Name::from),
        text: filter.text.map(Name::from),
        host: filter.host.map(|host| client.host_named(&host)).transpose()?,
        priorities,
        ..PageQuery::default()
    };
    let mut found = JobPage { jobs: Vec::new(), next: filter.before.map(JobId) };
    let began = Instant::now();
    loop {
        let query = PageQuery { before: found.next, limit: limit - found.jobs.len(), ..query.clone() };
        let page = if is_finished { client.ended_page(query) } else { client.page(query) }?;
        found.jobs.extend(page.jobs);
        found.next = page.next;
        if found.next.is_none() || found.jobs.len() >= limit || began.elapsed() > SEARCH_TIME {
            return Ok(found);
        }
    }
}

fn task_state(state: State) -> Option<TaskState> {
    Some(match state {
        State::Waiting => TaskState::Waiting,
        State::Held => TaskState::Held,
        State::Error => TaskState::Error,
        State::Starting => TaskState::Starting,
        State::Running => TaskState::Running,
        State::Suspended => TaskState::Suspended,
        State::Deleting => TaskState::Deleting,
        State::Finished => return None,
    })
}
