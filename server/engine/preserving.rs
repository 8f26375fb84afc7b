//! When a binding's preserve flag may be changed.
//!
//! Karmada copies the flag to each Work some time later, and a Work does not tell from which version of the binding. If
//! the flag went back and forth, a Work could show the wanted value while the other is still on its way, and that could
//! land after the copy has been given up.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use model::object::Object;
use model::work::Work;

/// Past this, a Work that differs is taken to be one that Karmada cannot write, as under a failing override.
const LONGEST_LAG: Duration = Duration::from_secs(30);

/// Karmada resets the flag whenever it applies the policy. The Works may then agree with the binding only because they
/// have had neither write yet, so they must go on agreeing for this long.
const QUIET_AFTER_RESET: Duration = Duration::from_secs(3);

/// Paces one wait's changes to one binding's flag.
pub struct Pacer(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    has_changed: bool,
    due_since: Option<Instant>,
    agreed_since: Option<Instant>,
}

impl Pacer {
    /// A step that `is_repeated` may have changed the flag in its last attempt.
    pub fn new(is_repeated: bool) -> Self {
        Self(Mutex::new(Seen {
            has_changed: is_repeated,
            ..Seen::default()
        }))
    }

    /// Ask at each look that finds the binding's `flag` wrong. After a yes, change it.
    pub fn may_change<'a>(
        &self,
        flag: bool,
        works: impl IntoIterator<Item = &'a Work>,
        now: Instant,
    ) -> bool {
        let mut seen = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let agrees = |work: &Work| work.preserves() == flag || work.is_being_deleted();
        let due_since = *seen.due_since.get_or_insert(now);
        seen.agreed_since =
            (works.into_iter().all(agrees)).then(|| seen.agreed_since.unwrap_or(now));
        let is_quiet = |since: Instant| !seen.has_changed || now - since >= QUIET_AFTER_RESET;
        // Only towards deleting, where a late write merely leaves a copy behind.
        let is_overdue = flag && now - due_since > LONGEST_LAG;
        let may_change = is_overdue || seen.agreed_since.is_some_and(is_quiet);
        if may_change {
            *seen = Seen {
                has_changed: true,
                ..Seen::default()
            };
        }
        may_change
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The answers for a binding with this `flag`, at looks that each find these flags on the Works after so many seconds.
    fn answers(pacer: Pacer, flag: bool, looks: &[(u64, &[bool])]) -> Vec<bool> {
        let began = Instant::now();
        let work = |preserves: &bool| {
            Work::parse(json!({"spec": {"preserveResourcesOnDeletion": preserves}})).unwrap()
        };
        let answer = |(seconds, flags): &(u64, &[bool])| {
            let works: Vec<_> = flags.iter().map(work).collect();
            pacer.may_change(flag, &works, began + Duration::from_secs(*seconds))
        };
        looks.iter().map(answer).collect()
    }

    #[test]
    fn a_flag_is_left_alone_while_it_is_on_its_way_to_a_work() {
        assert_eq!(
            answers(
                Pacer::new(false),
                true,
                &[(0, &[true, false]), (1, &[true, true])]
            ),
            [false, true]
        );
    }

    #[test]
    fn a_flag_that_karmada_has_reset_is_changed_again_only_after_the_works_have_come_to_rest() {
        // The first change reaches the Work after the reset, and the reset later still.
        let looks: [(u64, &[bool]); 6] = [
            (0, &[true]),
            (1, &[true]),
            (2, &[false]),
            (3, &[true]),
            (5, &[true]),
            (6, &[true]),
        ];
        assert_eq!(
            answers(Pacer::new(false), true, &looks),
            [true, false, false, false, false, true]
        );
    }

    #[test]
    fn a_work_that_karmada_cannot_write_holds_each_change_up_for_a_limited_time() {
        let looks = [0, 30, 31, 32, 63].map(|seconds| (seconds, &[false][..]));
        assert_eq!(
            answers(Pacer::new(false), true, &looks),
            [false, false, true, false, true]
        );
    }

    #[test]
    fn a_copy_that_is_to_be_kept_is_never_risked_on_a_guess() {
        let looks = [0, 31, 600].map(|seconds| (seconds, &[true][..]));
        assert_eq!(answers(Pacer::new(false), false, &looks), [false; 3]);
        let looks = [0, 2, 3].map(|seconds| (seconds, &[false][..]));
        assert_eq!(
            answers(Pacer::new(true), false, &looks),
            [false, false, true]
        );
    }
}
