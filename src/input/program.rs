//! Running a program that prints a credential, within a limit on its time and on its output.

use std::{
    io,
    process::{Output, Stdio},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
    time::timeout,
};

const LARGEST_OUTPUT: u64 = 4 << 20;
/// A program that has failed gets this long for its last words to arrive.
const STDERR_GRACE: Duration = Duration::from_secs(1);

/// Each message goes on from the program's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("could not be started: {0}")]
    NotStarted(#[from] io::Error),
    #[error("did not finish in {0:?}")]
    TimedOut(Duration),
    #[error("printed more than {} MiB", LARGEST_OUTPUT >> 20)]
    PrintedTooMuch,
}

/// The program is killed if it passes a limit, or if the caller is dropped.
pub async fn run(command: &mut Command, input: &str, longest_run: Duration) -> Result<Output, Error> {
    let child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
    timeout(longest_run, output_of(child, input)).await.map_err(|_| Error::TimedOut(longest_run))?
}

/// It does not wait for the end of standard error, which a daemon that the program started may hold open.
async fn output_of(mut child: Child, input: &str) -> Result<Output, Error> {
    if let Err(error) = child.stdin.take().expect("it is piped").write_all(input.as_bytes()).await {
        log::debug!("a program did not read its input: {error}");
    }
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let mut last_words = Box::pin(read(child.stderr.take().expect("it is piped"), &mut stderr));
    let mut exit = Box::pin(async {
        read(child.stdout.take().expect("it is piped"), &mut stdout).await?;
        Ok::<_, Error>(child.wait().await?)
    });
    let status = tokio::select! {
        read = &mut last_words => {
            read?;
            exit.as_mut().await?
        }
        status = &mut exit => {
            let status = status?;
            if !status.success() && let Ok(read) = timeout(STDERR_GRACE, &mut last_words).await {
                read?;
            }
            status
        }
    };
    drop((exit, last_words));
    Ok(Output { status, stdout, stderr })
}

async fn read(pipe: impl AsyncRead + Unpin, into: &mut Vec<u8>) -> Result<(), Error> {
    let length = pipe.take(LARGEST_OUTPUT + 1).read_to_end(into).await?;
    if length as u64 > LARGEST_OUTPUT { Err(Error::PrintedTooMuch) } else { Ok(()) }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    async fn shell(script: &str, longest_run: Duration) -> Result<Output, Error> {
        run(Command::new("sh").args(["-c", script]), "", longest_run).await
    }

    #[tokio::test]
    async fn a_child_that_holds_stderr_is_not_waited_for() {
        // The child lives until nobody reads what it writes.
        let script = "(while echo >&2; do sleep 1; done) >/dev/null & echo 'session expired' >&2";
        assert!(shell(script, Duration::from_mins(1)).await.unwrap().status.success());
        let failed = shell(&format!("{script}; exit 3"), Duration::from_mins(1)).await.unwrap();
        assert!(String::from_utf8_lossy(&failed.stderr).contains("session expired"));
    }

    #[tokio::test]
    async fn a_program_that_hangs_or_never_stops_printing_is_given_up_on() {
        assert!(matches!(shell("exec sleep 600", Duration::from_millis(50)).await, Err(Error::TimedOut(_))));
        for script in ["exec yes", "exec yes >&2"] {
            assert!(matches!(shell(script, Duration::from_mins(1)).await, Err(Error::PrintedTooMuch)), "{script}");
        }
    }
}
