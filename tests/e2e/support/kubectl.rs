//! The real kubectl and Helm, with the kubeconfig that `karmada-gateway kubeconfig` has printed.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, ensure};
use karmada_gateway_sandbox::{Gateway, programs};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use super::{Database, Result, Value, World, wait};

pub const PLANE: &str = "gateway-karmada";
pub const ALL_MEMBERS: &str = "gateway-members";

#[derive(Clone)]
pub struct Kubectl {
    pub kubeconfig: PathBuf,
    home: PathBuf,
    context: String,
    namespace: String,
    variables: Vec<(&'static str, String)>,
}

pub struct Printed {
    pub is_ok: bool,
    pub out: String,
    pub err: String,
}

impl Printed {
    /// Runs a command to its end, with `input` on its standard input.
    pub async fn by(mut command: Command, input: &str) -> Result<Self> {
        let piped = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = piped.spawn()?;
        child
            .stdin
            .take()
            .unwrap()
            .write_all(input.as_bytes())
            .await?;
        let output = tokio::time::timeout(wait::PATIENCE, child.wait_with_output()).await;
        let output = output.with_context(|| format!("{command:?} has not ended"))??;
        Ok(Self {
            is_ok: output.status.success(),
            out: String::from_utf8(output.stdout)?,
            err: String::from_utf8(output.stderr)?,
        })
    }
}

/// A command that goes on, until this is dropped.
pub struct Running {
    lines: Lines<BufReader<ChildStdout>>,
    _child: Child,
}

impl World {
    /// A gateway of the test's own that serves TLS, in front of the control plane or of a tap.
    pub async fn tls_gateway(&self, upstream: &Path, flags: &[&str]) -> Result<Gateway> {
        let mut home = self.home(Database::Sqlite).await?;
        home.args.extend(self.fleet.gateway_tls_args());
        home.args
            .extend(flags.iter().map(|flag| (*flag).to_owned()));
        home.start(upstream).await
    }

    /// Such a gateway, and kubectl on the control plane as the kubeconfig's identity.
    pub async fn kubectl(&self, namespace: &str) -> Result<(Gateway, Kubectl)> {
        let gateway = self.tls_gateway(self.plane().kubeconfig(), &[]).await?;
        let kubectl = Kubectl::new(self, &gateway, &[], namespace)?;
        Ok((gateway, kubectl))
    }
}

impl Kubectl {
    pub fn new(
        world: &World,
        gateway: &Gateway,
        token_args: &[&str],
        namespace: &str,
    ) -> Result<Self> {
        Ok(Self {
            kubeconfig: gateway.kubeconfig(&world.fleet, token_args)?,
            home: world.fleet.dir().join(world.unique("home")),
            context: PLANE.to_owned(),
            namespace: namespace.to_owned(),
            variables: Vec::new(),
        })
    }

    pub fn at(&self, context: &str) -> Self {
        Self {
            context: context.to_owned(),
            ..self.clone()
        }
    }

    pub fn with_variable(&self, name: &'static str, value: &str) -> Self {
        let mut changed = self.clone();
        changed.variables.push((name, value.to_owned()));
        changed
    }

    /// A program with this kubeconfig, and a home of its own.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("HOME", &self.home)
            .env("NO_PROXY", "*")
            .envs(self.variables.iter().cloned())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    /// `line` is kubectl's arguments, or `helm` and Helm's.
    async fn command_for(&self, line: &str) -> Result<Command> {
        let (program, flag, line) = match line.strip_prefix("helm ") {
            Some(rest) => ("helm", "--kube-context", rest),
            None => ("kubectl", "--context", line),
        };
        let mut command = self.command(&programs::pinned(program).await?);
        command
            .args([flag, &self.context, "-n", &self.namespace])
            .args(line.split_whitespace());
        Ok(command)
    }

    pub async fn run(&self, line: &str, input: &str) -> Result<Printed> {
        Printed::by(self.command_for(line).await?, input).await
    }

    pub async fn fed(&self, line: &str, input: &(impl ToString + ?Sized)) -> Result<Printed> {
        let printed = self.run(line, &input.to_string()).await?;
        ensure!(
            printed.is_ok,
            "{line} failed: {}{}",
            printed.out,
            printed.err
        );
        Ok(printed)
    }

    pub async fn ok(&self, line: &str) -> Result<String> {
        Ok(self.fed(line, "").await?.out)
    }

    pub async fn json(&self, line: &str) -> Result<Value> {
        Ok(serde_json::from_str(
            &self.ok(&format!("{line} -o json")).await?,
        )?)
    }

    /// What a command that must fail says.
    pub async fn refused(&self, line: &str, input: &(impl ToString + ?Sized)) -> Result<String> {
        let printed = self.run(line, &input.to_string()).await?;
        ensure!(
            !printed.is_ok,
            "{line} should have failed: {}{}",
            printed.out,
            printed.err
        );
        Ok(printed.err)
    }

    pub async fn start(&self, line: &str) -> Result<Running> {
        let mut child = self.command_for(line).await?.spawn()?;
        Ok(Running {
            lines: BufReader::new(child.stdout.take().unwrap()).lines(),
            _child: child,
        })
    }
}

impl Running {
    /// The next line that has all these parts.
    pub async fn until(&mut self, parts: &[&str]) -> Result<String> {
        let mut passed = String::new();
        let reading = async {
            while let Some(line) = self.lines.next_line().await.ok()? {
                if parts.iter().all(|part| line.contains(part)) {
                    return Some(line);
                }
                passed += &(line + "\n");
            }
            None
        };
        let found = tokio::time::timeout(wait::PATIENCE, reading).await;
        found
            .ok()
            .flatten()
            .with_context(|| format!("no line has {parts:?}: {passed}"))
    }
}
