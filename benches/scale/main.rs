//! The real master, store and protocol at 10,000 hosts and a million waiting jobs. The hosts run nothing.
//!
//! `cargo bench --bench scale -- [--divisor N] [--store URL]`

mod hosts;
mod site;
mod users;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Parser;
use hosts::Farm;
use model::api::StatusQuery;
use site::Site;
use tokio::time::sleep;
use users::Users;

#[derive(Parser)]
struct Arguments {
    /// Divides the numbers of hosts, users, classes and jobs
    #[arg(long, default_value_t = 1)]
    divisor: usize,
    /// As for "gridmill init"
    #[arg(long)]
    store: Option<String>,
    /// Cargo adds it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy)]
pub struct Size {
    hosts: usize,
    users: usize,
    running: usize,
    waiting: usize,
}

/// How many tasks are ended, to see what placing their successors costs. It is the same at every size.
const TURNOVER: usize = 100_000;
const POLLERS: usize = 100;

fn show(what: &str, figure: std::fmt::Arguments) {
    println!("{what:<52} {figure}");
}

fn main() -> Result<()> {
    let Arguments { divisor, store, .. } = Arguments::parse();
    let [hosts, users, running, waiting] = [10_000, 1000, 500_000, 1_000_000].map(|full: usize| full.div_ceil(divisor));
    let size = Size { hosts, users, running, waiting };
    wire::agent::raise_descriptor_limit()?;
    let mut site = Site::start(size, store)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(measure(&mut site, size))
}

async fn measure(site: &mut Site, size: Size) -> Result<()> {
    let started = Instant::now();
    let farm = Farm::start(&site.cell, size.hosts)?;
    farm.until(|farm| farm.configured == size.hosts).await;
    show("hosts enrolled", format_args!("{} in {:.1?}", size.hosts, started.elapsed()));

    let mut users = Users::connect(&site.cell, size).await?;
    users.submit(2 * size.users).await?;
    let (jobs, memory, started) = (size.running + size.waiting, site.memory()?, Instant::now());
    users.submit(jobs).await?;
    show("durable submits", format_args!("{:.0} a second", jobs as f64 / started.elapsed().as_secs_f64()));
    show("master's memory for each waiting job", format_args!("{} bytes", (site.memory()? - memory) / jobs));

    let (cpu, started) = (site.cpu()?, Instant::now());
    site.sh("qmod -e all.q")?;
    let (running, full) = farm.settled().await;
    let seconds = (full - started).as_secs_f64();
    let each = (site.cpu()? - cpu) / running as u32;
    show(
        "filling the empty cluster",
        format_args!("{:.0} placements a second, {each:.1?} of CPU each", running as f64 / seconds),
    );

    users.submit(running.saturating_sub(size.running)).await?;
    // In rounds, with the queue filled up again before each, so that its depth stays what it should be.
    let (mut placed, mut time, mut cpu) = (0, Duration::ZERO, Duration::ZERO);
    while placed < TURNOVER {
        let round = TURNOVER.min(size.waiting / 4);
        users.submit(round).await?;
        let (before, started) = (site.cpu()?, Instant::now());
        placed += farm.turn_over(round).await;
        (time, cpu) = (time + started.elapsed(), cpu + (site.cpu()? - before));
    }
    let (rate, each) = (placed as f64 / time.as_secs_f64(), cpu / placed as u32);
    show(
        "ending random tasks and placing others",
        format_args!("{rate:.0} placements a second, {each:.1?} of CPU each"),
    );
    farm.settled().await;
    show("running; waiting", format_args!("{}; {}", farm.running(), users.submitted - farm.launched()));
    show("master's memory", format_args!("{} MiB", site.memory()? >> 20));

    let (cpu, started) = (site.cpu()?, Instant::now());
    sleep(Duration::from_secs(10)).await;
    let share = (site.cpu()? - cpu).as_secs_f64() / started.elapsed().as_secs_f64();
    show("master's CPU with nothing but load reports", format_args!("{:.1}% of a core", share * 100.0));

    submit_beside_listings(site, &mut users, size).await?;
    let (memory, started) = (site.memory()?, Instant::now());
    users.submit_array(1_000_000).await?;
    let (time, growth) = (started.elapsed(), site.memory()?.saturating_sub(memory) >> 10);
    show("submitting an array of a million tasks", format_args!("{time:.1?}, {growth} KiB"));

    let (configured, started) = (farm.configured(), Instant::now());
    site.restart()?;
    let mut submitter = site.command("until qsub -h -b y true 2>/dev/null; do sleep 0.05; done").spawn()?;
    while submitter.try_wait()?.is_none() {
        sleep(Duration::from_millis(10)).await;
    }
    show("from kill -9 until a submit is answered", format_args!("{:.1?}", started.elapsed()));
    farm.until(|farm| farm.configured >= configured + size.hosts).await;
    show("from kill -9 until every host is back", format_args!("{:.1?}", started.elapsed()));
    Ok(())
}

/// Each poller asks for one user's jobs once a second, while a real `qstat` lists everything.
async fn submit_beside_listings(site: &Site, users: &mut Users, size: Size) -> Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    let poll = |number: usize| {
        let (cell, stop) = (site.cell.clone(), stop.clone());
        std::thread::spawn(move || -> Result<()> {
            std::thread::sleep(Duration::from_secs(1) * number as u32 / POLLERS as u32);
            while !stop.load(Ordering::Relaxed) {
                let query = StatusQuery { users: vec![users::name(number % size.users)], ..StatusQuery::default() };
                client::Client::connect_to(cell.clone())?.status(query)?;
                std::thread::sleep(Duration::from_secs(1));
            }
            Ok(())
        })
    };
    let pollers: Vec<_> = (0..POLLERS).map(poll).collect();
    let (mut lister, started) = (site.command("exec qstat -u '*' >/dev/null").spawn()?, Instant::now());
    let (mut waits, mut listed) = (Vec::new(), None);
    while listed.is_none() || waits.len() < 300 {
        let asked = Instant::now();
        users.submit(1).await?;
        waits.push(asked.elapsed());
        sleep(Duration::from_millis(10)).await;
        listed = listed.or(lister.try_wait()?.map(|status| (status, started.elapsed())));
    }
    stop.store(true, Ordering::Relaxed);
    pollers
        .into_iter()
        .try_for_each(|poller| poller.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))?;
    let Some((_, listed)) = listed.filter(|(status, _)| status.success()) else { anyhow::bail!("qstat has failed") };
    waits.sort();
    let [median, p99] = [50, 99].map(|percent| waits[(waits.len() * percent).div_ceil(100) - 1]);
    show("a submit beside 100 pollers and a full listing", format_args!("median {median:.1?}, p99 {p99:.1?}"));
    show("that listing", format_args!("{listed:.1?}"));
    Ok(())
}
