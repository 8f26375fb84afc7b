//! Imitations of a few commands, and of a shell without quoting, variables or pipes.

use std::ops::ControlFlow::{self, Break, Continue};

use anyhow::Result;

use super::terminal::{STDERR, STDOUT, Terminal};
use crate::object::Object;

pub(super) const HELP: &str = "the stand-in has cat, echo, hostname, sh, stty size, who and yes";

/// The exit code, or `None` if there is no such command.
pub(super) async fn run(terminal: &mut Terminal, command: &[String]) -> Result<Option<u8>> {
    let words: Vec<_> = command.iter().map(String::as_str).collect();
    Ok(match words[..] {
        ["sh"] => Some(interact(terminal).await?),
        ["sh", "-c", script] => match run_script(terminal, script, 0).await? {
            Break(code) | Continue(code) => Some(code),
        },
        _ => run_program(terminal, &words).await?.then_some(0),
    })
}

/// Runs each line of the input, until it ends or says `exit`.
pub(super) async fn interact(terminal: &mut Terminal) -> Result<u8> {
    let (mut typed, mut code) = (String::new(), 0);
    while let Some(input) = terminal.read().await? {
        typed += &String::from_utf8_lossy(&input);
        while let Some(end) = typed.find(['\n', '\r']) {
            let line: String = typed.drain(..=end).collect();
            match run_script(terminal, &line, code).await? {
                Break(code) => return Ok(code),
                Continue(last) => code = last,
            }
        }
    }
    Ok(code)
}

/// Takes and gives the last command's exit code; a break if that was `exit`.
async fn run_script(
    terminal: &mut Terminal,
    script: &str,
    mut code: u8,
) -> Result<ControlFlow<u8, u8>> {
    for command in script.split(';') {
        let words: Vec<_> = command.split_whitespace().collect();
        match words[..] {
            [] => {}
            ["exit"] => return Ok(Break(code)),
            ["exit", code] => return Ok(Break(code.parse().unwrap_or(2))),
            _ if run_program(terminal, &words).await? => code = 0,
            [program, ..] => {
                let complaint = format!("sh: {program}: not found\n");
                terminal.write(STDERR, complaint.as_bytes()).await?;
                code = 127;
            }
        }
    }
    Ok(Continue(code))
}

/// Whether there is such a program.
async fn run_program(terminal: &mut Terminal, words: &[&str]) -> Result<bool> {
    let line = match words {
        ["echo", words @ ..] => words.join(" "),
        ["hostname"] => terminal.call.pod.name().to_owned(),
        ["stty", "size"] => terminal.size.clone(),
        ["who"] => terminal.call.other_streams().join(" "),
        ["cat"] => {
            while let Some(input) = terminal.read().await? {
                terminal.write(STDOUT, &input).await?;
            }
            return Ok(true);
        }
        ["yes"] => {
            let lines = b"y\n".repeat(16 << 10);
            loop {
                terminal.write(STDOUT, &lines).await?;
            }
        }
        _ => return Ok(false),
    };
    terminal
        .write(STDOUT, format!("{line}\n").as_bytes())
        .await?;
    Ok(true)
}
