//! `gridmill-commands`: the dialects' commands without the daemons, which start in less time. It is optional.

mod invocation;

fn main() -> std::process::ExitCode {
    invocation::run(|_, _| anyhow::bail!("this program is run by a cell's links, such as qsub; see \"gridmill env\""))
}
