//! When a binding's preserve flag may be changed.
//!
//! Karmada copies the flag to each Work some time later. If it were changed back and forth meanwhile, a Work could show
//! the wanted value while the other is still on its way, and that could land after the copy has been given up.

use std::time::{Duration, Instant};

use model::object::Object;
use model::work::Work;

/// Past this, a Work that differs is taken to be one that Karmada cannot write, as under a failing override.
const LONGEST_LAG: Duration = Duration::from_secs(30);

/// `flag` is the binding's, and `since` is when the job began to wait.
pub fn has_reached<'a>(
    flag: bool,
    works: impl IntoIterator<Item = &'a Work>,
    since: Instant,
) -> bool {
    since.elapsed() > LONGEST_LAG
        || works
            .into_iter()
            .all(|work| work.preserves() == flag || work.is_being_deleted())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_flag_is_left_alone_while_it_is_on_its_way_to_a_work() {
        let work = |preserves: bool| {
            Work::parse(json!({"spec": {"preserveResourcesOnDeletion": preserves}})).unwrap()
        };
        let (works, now) = ([work(true), work(false)], Instant::now());
        assert!(has_reached(true, &works[..1], now));
        assert!(!has_reached(true, &works, now) && !has_reached(false, &works, now));
    }
}
