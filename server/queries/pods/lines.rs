//! Cuts a log's bytes into lines, in bounded memory.

use bytes::Bytes;
use futures::{StreamExt, stream};
use karmada_gateway_proto::Timestamp;
use karmada_gateway_proto::v1::LogLine;

use super::Feed;

const MAX_LINE_BYTES: usize = 64 << 10;

/// `timestamps` says whether the kubelet has put a time before each line.
pub fn lines(log: Feed<Bytes>, timestamps: bool) -> Feed<LogLine> {
    let mut splitter = Splitter {
        timestamps,
        ..Default::default()
    };
    let chunks = log.map(Some).chain(stream::iter([None]));
    let lines = chunks.flat_map(move |chunk| {
        let (lines, error) = match chunk {
            Some(Ok(chunk)) => (splitter.push(&chunk), None),
            end => (splitter.finish(), end.and_then(Result::err)),
        };
        stream::iter(lines.into_iter().map(Ok).chain(error.map(Err)))
    });
    lines.boxed()
}

#[derive(Default)]
struct Splitter {
    timestamps: bool,
    pending: Vec<u8>,
    is_mid_line: bool,
}

impl Splitter {
    fn push(&mut self, chunk: &[u8]) -> Vec<LogLine> {
        let mut lines = Vec::new();
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            let whole = piece.strip_suffix(b"\n");
            self.pending.extend_from_slice(whole.unwrap_or(piece));
            while self.pending.len() > MAX_LINE_BYTES {
                let starts_character = |at: &usize| self.pending[*at] & 0xC0 != 0x80;
                let cut = (MAX_LINE_BYTES - 3..=MAX_LINE_BYTES).rfind(starts_character);
                lines.push(self.take(cut.unwrap_or(MAX_LINE_BYTES), true));
            }
            if whole.is_some() {
                lines.push(self.take(self.pending.len(), false));
            }
        }
        lines
    }

    fn finish(&mut self) -> Vec<LogLine> {
        match self.pending.len() {
            0 => Vec::new(),
            rest => vec![self.take(rest, true)],
        }
    }

    fn take(&mut self, length: usize, partial: bool) -> LogLine {
        let whole = String::from_utf8_lossy(&self.pending[..length]);
        let stamped = (self.timestamps && !self.is_mid_line).then(|| split_time(&whole));
        let (time, text) = stamped.flatten().unzip();
        let text = text.unwrap_or(&whole).to_owned();
        self.pending.drain(..length);
        self.is_mid_line = partial;
        LogLine {
            text,
            time,
            partial,
        }
    }
}

fn split_time(line: &str) -> Option<(Timestamp, &str)> {
    let (time, text) = line.split_once(' ')?;
    let time: jiff::Timestamp = time.parse().ok()?;
    let seconds = time.as_second();
    let nanos = time.subsec_nanosecond();
    Some((Timestamp { seconds, nanos }, text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(log: &[u8], chunk_size: usize, timestamps: bool) -> Vec<LogLine> {
        let mut splitter = Splitter {
            timestamps,
            ..Default::default()
        };
        let chunks = log.chunks(chunk_size);
        let lines: Vec<_> = chunks.flat_map(|chunk| splitter.push(chunk)).collect();
        [lines, splitter.finish()].concat()
    }

    #[test]
    fn the_lines_add_up_to_the_log_however_it_arrives() {
        let log = format!("one\n\ntwo\r\n{}\nno end", "€".repeat(MAX_LINE_BYTES));
        for chunk_size in [1, 7, MAX_LINE_BYTES, log.len()] {
            let mut joined = String::new();
            for line in split(log.as_bytes(), chunk_size, false) {
                assert!(line.text.len() <= MAX_LINE_BYTES && !line.text.contains('\n'));
                joined += &line.text;
                joined += if line.partial { "" } else { "\n" };
            }
            assert!(joined == log, "in chunks of {chunk_size}");
        }
    }

    #[test]
    fn only_the_kubelets_time_is_taken_from_a_line() {
        let time = "2026-01-01T00:00:01.500000000Z ";
        let filler = "x".repeat(MAX_LINE_BYTES - time.len());
        let log = format!("{time}{filler}{time}own\n{time}\n");
        let lines = split(log.as_bytes(), 1000, true);
        let found = lines
            .iter()
            .map(|line| (line.time.map(|time| time.nanos), line.text.as_str()));
        let (nanos, own) = (Some(500_000_000), format!("{time}own"));
        assert!(found.eq([(nanos, filler.as_str()), (None, own.as_str()), (nanos, "")]));
        assert_eq!(split(own.as_bytes(), 1000, false)[0].text, own);
    }

    #[test]
    fn bytes_that_are_not_text_are_replaced() {
        assert_eq!(split(b"a\xFFb\n", 1, false)[0].text, "a\u{FFFD}b");
        assert_eq!(split(&[0x80; MAX_LINE_BYTES + 1], 1000, false).len(), 2);
    }
}
