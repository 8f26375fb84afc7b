//! Exec and attach.

use std::future::ready;

use futures::{Stream, TryStreamExt};
use karmada_gateway_proto::v1::{
    AttachOptions, ExecOptions, TerminalEnded, TerminalOutput, TerminalStarted,
};

use model::object::Object;

use super::{Address, Container, Feed, PODS, SPECS, address, named, watchdog};
use crate::auth::Session;
use crate::base::error::{Error, Result};
use crate::fleet::{Api, Input, Right};
use crate::queries::Resources;

const EXEC: &str = "exec";
const ATTACH: &str = "attach";

/// A connection that the caller has the rights to open.
pub(super) struct Terminal {
    pub container: Container,
    plane: Api,
    subresource: &'static str,
}

/// The process at the other end.
struct Process<'a> {
    /// Empty for the container's main process.
    command: &'a [String],
    stdin: bool,
    tty: bool,
}

impl Resources {
    pub async fn exec(
        &self,
        session: &Session,
        options: ExecOptions,
        input: Feed<Input>,
    ) -> Result<Feed<TerminalOutput>> {
        if options.command.first().is_none_or(String::is_empty) {
            return Err(Error::invalid("command must name a program to run"));
        }
        let mut terminal = self.terminal(session, address!(options), EXEC).await?;
        terminal.container.resolve().await?;
        let process = Process {
            command: &options.command,
            stdin: options.stdin,
            tty: options.tty,
        };
        self.open(session, terminal, process, input).await
    }

    pub async fn attach(
        &self,
        session: &Session,
        options: AttachOptions,
        input: Feed<Input>,
    ) -> Result<Feed<TerminalOutput>> {
        let mut terminal = self.terminal(session, address!(options), ATTACH).await?;
        let pod = terminal.container.resolve().await?.unwrap_or_default();
        let name = &terminal.container.name;
        let spec = named(&pod, SPECS, name);
        if options.stdin && spec.is_some_and(|spec| !spec.flag("/stdin")) {
            return Err(Error::invalid(format!(
                "container {name:?} was started without stdin, so it \
                 would get no input; attach without stdin, or use exec"
            )));
        }
        let process = Process {
            command: &[],
            stdin: options.stdin,
            // A running process cannot gain or lose a terminal.
            tty: spec.map_or(options.tty, |spec| spec.flag("/tty")),
        };
        self.open(session, terminal, process, input).await
    }

    pub(super) async fn terminal(
        &self,
        session: &Session,
        address: Address<'_>,
        subresource: &'static str,
    ) -> Result<Terminal> {
        let terminal = Terminal {
            container: self.container(&session.caller, address).await?,
            plane: Api::clone(&self.fleet.control_plane(&session.caller)),
            subresource,
        };
        terminal.check_rights().await?;
        Ok(terminal)
    }

    async fn open(
        &self,
        session: &Session,
        terminal: Terminal,
        process: Process<'_>,
        input: Feed<Input>,
    ) -> Result<Feed<TerminalOutput>> {
        let Process {
            command,
            stdin,
            tty,
        } = process;
        let path = (terminal.container.path(terminal.subresource)?)
            .switch("stdin", stdin)
            .switch("stdout", true)
            .switch("stderr", !tty)
            .switch("tty", tty);
        let path = command
            .iter()
            .fold(path, |path, word| path.parameter("command", word));
        let channels = terminal.container.api.connect(&path).await?;

        let container = terminal.container.name.clone();
        let is_exec = terminal.subresource == EXEC;
        Ok(watchdog::watch(
            session,
            &self.shutdown,
            move || terminal.check_rights(),
            async move |output| {
                let started = TerminalOutput {
                    started: Some(TerminalStarted { container, tty }),
                    ..Default::default()
                };
                let _ = output.send(started).await;
                let code = channels.relay(checked(input, stdin, tty), &output).await?;
                // After attach, runtimes report success however the container ended.
                let exit_code = (is_exec || code != 0).then_some(code);
                let ended = TerminalOutput {
                    ended: Some(TerminalEnded { exit_code }),
                    ..Default::default()
                };
                let _ = output.send(ended).await;
                Ok(())
            },
        ))
    }
}

impl Terminal {
    /// A WebSocket opens with a GET, so Kubernetes alone would let in anyone who may read.
    pub fn check_rights(&self) -> impl Future<Output = Result<()>> + use<> {
        let Container {
            api,
            namespace,
            pod,
            ..
        } = self.container.clone();
        let plane = self.plane.clone();
        let subresource = self.subresource;
        async move {
            let verbs = ["create", "get"];
            if api.is_member() {
                let proxy = |verb| Right::to_proxy(verb, api.cluster());
                plane.require(&verbs.map(proxy)).await?;
            }
            let enter =
                |verb| Right::new(verb, &PODS, &namespace).on_subresource(&pod, subresource);
            api.require(&verbs.map(enter)).await
        }
    }
}

/// Keeps input off the channels that nothing reads, where it would hold up all the others.
fn checked(input: Feed<Input>, stdin: bool, tty: bool) -> impl Stream<Item = Result<Input>> {
    let mut is_open = stdin;
    input.try_filter_map(move |next| {
        ready(match &next {
            Input::Stdin(bytes) if bytes.is_empty() => Ok(None),
            Input::Stdin(_) if is_open => Ok(Some(next)),
            Input::Stdin(_) if stdin => Err(Error::invalid("input was sent after closeStdin")),
            Input::Stdin(_) => Err(Error::invalid("input was sent, but stdin is not set")),
            Input::CloseStdin => Ok(std::mem::take(&mut is_open).then_some(next)),
            Input::Resize(size) if size.columns.max(size.rows) > u16::MAX.into() => Err(
                Error::invalid("a terminal has at most 65535 columns and rows"),
            ),
            Input::Resize(_) => Ok(tty.then_some(next)),
        })
    })
}
