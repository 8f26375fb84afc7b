//! Logs, exec and attach.

mod faults;
mod logs;
mod pod;
mod rights;
mod session;
mod terminal;
mod websocket;

use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! {
        StreamPodLogs: StreamPodLogsRequest => LogLine,
    }
    // First, because one of its tests mostly waits.
    faults::register(suite);
    logs::register(suite);
    terminal::register(suite);
    websocket::register(suite);
    rights::register(suite);
}
