//! Child processes that cannot outlive their owner.

use std::{
    fs::{self, File},
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{LazyLock, mpsc},
    thread,
    time::Duration,
};

use anyhow::{Context, Error, Result, anyhow};
use rustix::process::{self as sys, Pid, Signal};

use crate::wait;

const TAIL_LINES: usize = 20;

/// A child in its own process group, stopped on drop and when this process dies in any way.
pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
    stop_signal: Signal,
}

impl Process {
    /// Starts `command` with its stdout and stderr appended to `log`.
    pub fn spawn(name: &str, command: Command, log: &Path) -> Result<Self> {
        Self::spawn_stopped_by(Signal::KILL, name, command, log)
    }

    /// For a program that has children of its own to collect, and exits promptly on `stop_signal`.
    pub(crate) fn spawn_stopped_by(
        stop_signal: Signal,
        name: &str,
        mut command: Command,
        log: &Path,
    ) -> Result<Self> {
        let output = (File::options().create(true).append(true).open(log))
            .with_context(|| format!("cannot open {}", log.display()))?;
        command
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .process_group(0);
        signal_on_owner_death(&mut command, stop_signal);
        let program = command.get_program().to_owned();
        let child = spawn_from_lasting_thread(command)
            .with_context(|| format!("cannot start {name} ({})", program.display()))?;
        Ok(Self {
            name: name.to_owned(),
            child,
            log: log.to_owned(),
            stop_signal,
        })
    }

    /// Runs `command` to its end, however long that takes, and fails unless it succeeds.
    pub(crate) async fn run(name: &str, command: Command, log: &Path) -> Result<()> {
        let mut process = Self::spawn(name, command, log)?;
        loop {
            match process.child.try_wait()? {
                Some(status) if status.success() => return Ok(()),
                Some(_) => return Err(process.failure()),
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// Sends SIGKILL and reaps the process.
    pub fn kill(&mut self) {
        self.stop(Signal::KILL);
    }

    /// Sends SIGSTOP.
    pub fn freeze(&mut self) {
        self.signal(Signal::STOP);
    }

    pub fn thaw(&mut self) {
        self.signal(Signal::CONT);
    }

    pub(crate) fn set_frozen(&mut self, is_frozen: bool) {
        self.signal(if is_frozen {
            Signal::STOP
        } else {
            Signal::CONT
        });
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::TERM);
        let what = format!("{} to exit", self.name);
        wait::until(&what, || {
            std::future::ready(self.child.try_wait().map_err(Error::from))
        })
        .await
    }

    /// Waits for `ready`, unless the process exits first. Either failure shows the log's tail.
    pub(crate) async fn await_ready<T>(
        &mut self,
        ready: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let log = self.log.clone();
        tokio::select! {
            outcome = ready => outcome.map_err(|error| anyhow!("{error:#}\n{}", log_tail(&log))),
            failure = self.stopped() => Err(failure),
        }
    }

    /// Waits for a process that is meant to stay up to exit, and describes how it did.
    pub async fn stopped(&mut self) -> Error {
        while !self.has_exited() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        self.failure()
    }

    /// Describes a process that has exited when it should not have.
    pub(crate) fn failure(&mut self) -> Error {
        let status = self.child.try_wait().ok().flatten();
        let status = status.map_or("no status".to_owned(), |status| status.to_string());
        anyhow!("{} stopped ({status})\n{}", self.name, log_tail(&self.log))
    }

    fn signal(&mut self, signal: Signal) {
        // Once reaped, the id may belong to someone else.
        if !self.has_exited() {
            let _ = sys::kill_process_group(Pid::from_child(&self.child), signal);
        }
    }

    fn stop(&mut self, signal: Signal) {
        self.signal(signal);
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop(self.stop_signal);
    }
}

pub(crate) fn log_tail(log: &Path) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().collect();
    let tail = lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n  ");
    format!("{} ends with:\n  {tail}", log.display())
}

#[allow(unsafe_code)]
fn signal_on_owner_death(command: &mut Command, signal: Signal) {
    let owner = sys::getpid();
    let arm = move || {
        sys::set_parent_process_death_signal(Some(signal))?;
        // The owner may have died before the signal was armed.
        if sys::getppid() == Some(owner) {
            Ok(())
        } else {
            Err(io::ErrorKind::Interrupted.into())
        }
    };
    // SAFETY: between fork and exec, `arm` makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(arm) };
}

/// Linux sends the parent-death signal when the spawning *thread* ends, so that one must never end.
fn spawn_from_lasting_thread(command: Command) -> Result<Child> {
    type Order = (Command, mpsc::Sender<io::Result<Child>>);
    static SPAWNER: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
        let (sender, orders) = mpsc::channel::<Order>();
        thread::spawn(move || {
            for (mut command, reply) in orders {
                let _ = reply.send(command.spawn());
            }
        });
        sender
    });
    let (reply, outcome) = mpsc::channel();
    SPAWNER
        .send((command, reply))
        .ok()
        .context("the spawning thread is gone")?;
    Ok(outcome.recv()??)
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[tokio::test]
    async fn a_child_survives_the_thread_that_asked_for_it() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let path = log.path().to_owned();
        let asker =
            thread::spawn(move || Process::spawn("sleeper", shell("exec sleep 600"), &path));
        let status = asker.join().unwrap().unwrap().terminate().await.unwrap();
        assert_eq!(status.signal(), Some(Signal::TERM.as_raw()));
    }

    #[test]
    fn dropping_reaps_the_child() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let process = Process::spawn("sleeper", shell("exec sleep 600"), log.path()).unwrap();
        let entry = PathBuf::from(format!("/proc/{}", process.pid()));
        assert!(entry.exists());
        drop(process);
        assert!(!entry.exists());
    }

    #[tokio::test]
    async fn an_early_exit_names_the_program_and_shows_its_log() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let command = shell("echo no such flag >&2; exit 3");
        let mut process = Process::spawn("server", command, log.path()).unwrap();
        let never = std::future::pending::<Result<()>>();
        let message = process.await_ready(never).await.unwrap_err().to_string();
        assert!(
            message.starts_with("server stopped (exit status: 3)"),
            "{message}"
        );
        assert!(message.ends_with("no such flag"), "{message}");
    }
}
