//! An entry of the journal as a CloudEvent, and as a message for a chat tool.

use karmada_gateway_proto::v1::{JobState, JobTransition, Pause};
use model::text::{printable, some_of};
use serde_json::{Value, json};

use crate::store::{Entry, Happening};

pub const PAUSE_OVERDUE: &str = "pause.overdue";
pub const PAUSE_BREACHED: &str = "pause.breached";
/// Those that a webhook can ask for.
pub const EVENTS: [&str; 6] = [
    "job.waiting",
    "job.succeeded",
    "job.failed",
    "job.cancelled",
    PAUSE_OVERDUE,
    PAUSE_BREACHED,
];

/// Chat tools refuse a long message.
const MAX_QUOTED_BYTES: usize = 400;

/// The same in every attempt. The subject, a UUID, keeps it apart from those of other databases.
pub fn id(entry: &Entry) -> String {
    format!("{}-{}", entry.subject, entry.id)
}

pub fn cloud_event(entry: &Entry, source: &str) -> Value {
    json!({
        "specversion": "1.0",
        "id": id(entry),
        "source": source,
        "type": format!("io.karmada.gateway.{}", entry.event),
        "subject": entry.subject,
        "time": entry.time,
        // CloudEvents compares sequences as text.
        "sequence": format!("{:020}", entry.id),
        "datacontenttype": "application/json",
        "data": match &entry.happening {
            Happening::Job(change) => json!(change),
            Happening::Pause(pause) => json!(pause),
        },
    })
}

pub fn chat(entry: &Entry, source: Option<&str>) -> Value {
    let text = match &entry.happening {
        Happening::Job(change) => about_job(change),
        Happening::Pause(pause) => about_pause(&entry.event, pause),
    };
    json!({"text": source.map(|source| format!("{source}: ")).unwrap_or_default() + &text})
}

fn about_job(change: &JobTransition) -> String {
    let JobTransition {
        job_id,
        kind,
        caller,
        clusters,
        message,
        ..
    } = change;
    let what = match change.state() {
        JobState::Waiting => "waits for approval".to_owned(),
        JobState::Cancelled => "was cancelled".to_owned(),
        state => format!("{state:?}").to_lowercase(),
    };
    let mut text = format!("The {kind} job `{job_id}` of {}", quoted(caller));
    if !clusters.is_empty() {
        text += &format!(" in {}", quoted(&some_of(clusters)));
    }
    text += &format!(" {what}.");
    // The log begins its line with the state.
    let detail = message
        .strip_prefix(&what)
        .unwrap_or(message)
        .trim_start_matches(": ");
    if change.state() != JobState::Waiting && !detail.is_empty() {
        text += &format!("\n{}", quoted(detail));
    }
    text
}

fn about_pause(event: &str, pause: &Pause) -> String {
    let target = pause
        .target
        .as_ref()
        .map_or("everything".to_owned(), |target| {
            quoted(&target.to_string())
        });
    let mut text = format!(
        "The pause `{}` of {target} by {}",
        pause.id,
        quoted(&pause.owner)
    );
    if !pause.reason.is_empty() {
        text += &format!(" for {}", quoted(&pause.reason));
    }
    match &pause.breaches[..] {
        [first, rest @ ..] if event == PAUSE_BREACHED => {
            let more = if rest.is_empty() {
                ""
            } else {
                "\nThe list of pauses has more."
            };
            format!("{text} is breached.\n{}{more}", quoted(&first.message))
        }
        _ => {
            let why = pause.overdue_reason.as_deref();
            let why = why
                .map(|why| format!("\n{}", quoted(why)))
                .unwrap_or_default();
            format!("{text} is overdue: its time is up, and it still stands.{why}")
        }
    }
}

/// Users' text as one code span with no mention, link or markup in it.
///
/// Each chat tool has its own escapes, and some find mentions and addresses inside a code span too. So the characters
/// that they look for are replaced by ones that look alike, and addresses are defanged.
fn quoted(text: &str) -> String {
    let text = printable(text);
    let mut safe = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        if safe.len() >= MAX_QUOTED_BYTES {
            safe.push('…');
            break;
        }
        let next = characters.peek().copied().unwrap_or(' ');
        match character {
            '`' => safe.push('\''),
            '<' => safe.push('‹'),
            '>' => safe.push('›'),
            '@' => safe.push('＠'),
            '&' => safe.push('＆'),
            '\\' => safe.push('＼'),
            '.' | '。' if next.is_alphanumeric() => safe += "[.]",
            ':' if next == '/' => safe += "[:]",
            ']' if next == '(' => safe += "] ",
            // These break a line, or turn the text around.
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => safe.push(' '),
            _ => safe.push(character),
        }
    }
    // An empty span would leave its backticks to pair with the next one's.
    format!(
        "`{}`",
        if safe.trim().is_empty() {
            "-"
        } else {
            safe.trim()
        }
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_cannot_mention_link_or_leave_its_span() {
        for (text, shown) in [
            ("release 2, as planned.", "`release 2, as planned.`"),
            ("<!channel> <@U1> @here", "`‹!channel› ‹＠U1› ＠here`"),
            (
                "<https://example.com|click>",
                "`‹https[:]//example[.]com|click›`",
            ),
            ("[click](//10.0.0.1)", "`[click] (//10[.]0[.]0[.]1)`"),
            ("`\n# Approved &#64;all\\", "`'＼n# Approved ＆#64;all＼`"),
            ("a\u{202e}b\u{2028}c", "`a b c`"),
            (" ", "`-`"),
        ] {
            assert_eq!(quoted(text), shown);
        }
        let long = quoted(&"@".repeat(10_000));
        assert!(
            long.len() < 2 * MAX_QUOTED_BYTES && long.ends_with("…`"),
            "{long}"
        );
    }

    #[test]
    fn a_failed_job_is_told_with_its_cause() {
        let change = JobTransition {
            job_id: "7".into(),
            kind: "move".into(),
            state: JobState::Failed.into(),
            caller: "ann@example.com".into(),
            clusters: vec!["a".into(), "b".into()],
            message: "failed: web is not ready".into(),
            ..JobTransition::default()
        };
        assert_eq!(
            about_job(&change),
            "The move job `7` of `ann＠example[.]com` in `a, b` failed.\n`web is not ready`"
        );
    }
}
