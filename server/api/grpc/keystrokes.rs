//! The request stream of `ExecPod` or `AttachPod`, as its options and a terminal's input.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use karmada_gateway_proto::v1::TerminalSize;
use tokio::time::timeout;
use tonic::{Code, Status, Streaming};

use crate::auth::watchdog::Feed;
use crate::base::error::{Error, Reason, Result};
use crate::fleet::Input;

const START_WITHIN: Duration = Duration::from_secs(30);

/// A message's `start`, `resize`, `stdin` and `close_stdin`.
type Fields<Options> = (Option<Options>, Option<TerminalSize>, Vec<u8>, bool);

pub async fn start<Message: 'static, Options: Send + 'static>(
    messages: Streaming<Message>,
    fields: fn(Message) -> Fields<Options>,
) -> Result<(Options, Feed<Input>)> {
    let mut messages = messages.map_ok(fields).map_err(unreadable);
    let first = timeout(START_WITHIN, messages.try_next()).await;
    let mut first = first.unwrap_or(Ok(None))?.unwrap_or_default();
    let options = (first.0.take())
        .ok_or_else(|| Error::invalid("the stream must begin with a message that has start"))?;
    let input = stream::iter([Ok(first)])
        .chain(messages)
        .map_ok(|message| stream::iter(inputs(message)))
        .try_flatten()
        .chain(stream::iter([Ok(Input::CloseStdin)]));
    Ok((options, input.boxed()))
}

fn inputs<Options>((start, resize, stdin, close_stdin): Fields<Options>) -> Vec<Result<Input>> {
    if start.is_some() {
        return vec![Err(Error::invalid("only the first message may have start"))];
    }
    let inputs = [
        resize.map(Input::Resize),
        Some(Input::Stdin(stdin.into())),
        close_stdin.then_some(Input::CloseStdin),
    ];
    inputs.into_iter().flatten().map(Ok).collect()
}

fn unreadable(status: Status) -> Error {
    match status.code() {
        Code::OutOfRange => Reason::TooLarge.because(status.message()),
        _ => Error::invalid(status.message()),
    }
}
