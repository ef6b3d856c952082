//! Torque's and Maui's commands, with the real binary. What needs several hosts or users is in `lab`.

mod arrays;
mod forms;
mod jobs;
mod limits;
mod maui;
mod rights;
mod server;

use crate::common::{Cluster, Ran, until};

/// A cluster in a shell that has switched dialect. In what it prints, its one host is called `head`.
struct Torque(Cluster);

impl Torque {
    fn up() -> Self {
        Self(Cluster::up())
    }

    fn sh(&self, script: &str) -> Ran {
        let ran = self.0.sh(&format!("eval \"$(gridmill env --torque)\"; NODE={}\n{script}", self.0.host));
        // As a whole word, or in the name of a GPU file, since a temporary directory's may have a short host name in it.
        let host = regex_lite::Regex::new(&format!(r"\b{}(gpu)?\b", regex_lite::escape(&self.0.host))).unwrap();
        let named = |text: String| host.replace_all(&text, "head$1").into_owned();
        Ran { status: ran.status, out: named(ran.out), err: named(ran.err) }
    }

    #[track_caller]
    fn ok(&self, script: &str) -> String {
        let ran = self.sh(script);
        assert_eq!(ran.status, 0, "{script}: {ran:#?}");
        ran.out.trim_end().into()
    }

    /// The output's words, whatever their columns.
    #[track_caller]
    fn words(&self, script: &str) -> String {
        self.ok(script).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn refuses(&self, script: &str, status: i32, cause: &str) {
        let ran = self.sh(script);
        assert!(ran.status == status && ran.err.contains(cause), "{script}: {ran:#?}");
    }

    #[track_caller]
    fn attribute(&self, job: &str, name: &str) -> String {
        self.ok(&format!("qstat -f -1 '{job}' | sed -n 's/^    {name} = //p'"))
    }

    #[track_caller]
    fn until(&self, job: &str, state: &str) {
        until(&format!("job {job} is in state {state}"), || self.attribute(job, "job_state") == state);
    }

    #[track_caller]
    fn exit_status(&self, job: &str) -> String {
        self.until(job, "C");
        self.attribute(job, "exit_status")
    }

    /// Each job's state, in the order of the listing.
    fn states(&self, options: &str) -> String {
        self.ok(&format!("qstat {options} | awk 'NR > 2 {{ printf $5 }}'"))
    }
}
