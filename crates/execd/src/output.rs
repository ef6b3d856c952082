//! Has a child process read the end of a job's output, so that the execd itself never touches a user's path.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use model::api::{Answer, OutputQuery};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Semaphore;
use wire::frame;

const TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_BYTES: usize = 1 << 20;

/// A reader that is stuck in the kernel keeps its place, so a dead file server cannot fill the host with them.
static READERS: Semaphore = Semaphore::const_new(8);

pub async fn read(query: &OutputQuery) -> Answer {
    match tokio::time::timeout(TIMEOUT, run_reader(query)).await {
        Ok(Ok(answer)) => answer,
        Ok(Err(error)) => Answer::Failed(format!("the process that reads the file has failed: {error}")),
        Err(_) => Answer::Failed(format!("the file system did not answer within {} s", TIMEOUT.as_secs())),
    }
}

async fn run_reader(query: &OutputQuery) -> io::Result<Answer> {
    let permit = READERS.acquire().await.map_err(io::Error::other)?;
    let mut command = std::process::Command::new("/proc/self/exe");
    command.arg0("gridmill").arg("read-output").env_clear().current_dir("/");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = Command::from(command).spawn()?;
    let (mut input, mut output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    tokio::spawn(async move {
        if tokio::time::timeout(TIMEOUT, child.wait()).await.is_err() {
            let _ = child.kill().await;
        }
        drop(permit);
    });
    input.write_all(&frame::to_vec(query)?).await?;
    frame::receive(&mut output, ANSWER_BYTES, frame::decode).await
}
