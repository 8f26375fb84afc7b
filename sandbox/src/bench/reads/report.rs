//! A line for each ratio, with its bar.

use std::io::Write;

use anyhow::Result;

use crate::bench::timing::verdict;

/// What a ratio must be.
#[derive(Clone, Copy)]
pub enum Bar {
    AtLeast(f64),
    AtMost(f64),
    /// The peer that the bar is set against was not given.
    None,
}

pub struct Report<'a, W>(pub &'a mut W);

impl<W: Write> Report<'_, W> {
    pub fn line(&mut self, work: &str, figures: String, ratio: f64, bar: Bar) -> Result<()> {
        let verdict = match bar {
            Bar::AtLeast(least) => verdict(ratio, least..),
            Bar::AtMost(most) => verdict(ratio, ..=most),
            Bar::None => format!("{ratio:>7.2}  no bar"),
        };
        Ok(writeln!(self.0, "{work:<38}{figures:<48}{verdict}")?)
    }

    /// A bar of `AtMost` is on the gateway's time over the peer's, and any other on its speed.
    pub fn times(
        &mut self,
        work: &str,
        ours: [f64; 2],
        (peer, theirs): (&str, f64),
        bar: Bar,
    ) -> Result<()> {
        for (transport, ours) in ["REST", "gRPC"].into_iter().zip(ours) {
            let ratio = if matches!(bar, Bar::AtMost(_)) {
                ours / theirs
            } else {
                theirs / ours
            };
            let figures = format!("{:.1} ms; {peer} {:.1} ms", ours * 1e3, theirs * 1e3);
            self.line(&format!("{work}, {transport}"), figures, ratio, bar)?;
        }
        Ok(())
    }
}
