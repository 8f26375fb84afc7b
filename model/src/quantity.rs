//! Kubernetes quantities such as `250m` or `1.5Gi`, in exact integer arithmetic.

use std::iter::Sum;
use std::ops::Add;

const NANOS_PER_UNIT: i128 = 1_000_000_000;

/// A count of billionths, which is the finest that Kubernetes keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(i128);

impl Quantity {
    /// `None` if the text is no quantity, or an absurdly large one.
    pub fn parse(text: &str) -> Option<Self> {
        let (is_negative, unsigned) = match text.strip_prefix('-') {
            Some(rest) => (true, rest),
            None => (false, text.strip_prefix('+').unwrap_or(text)),
        };
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = unsigned.split_at(end.unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let (factor, power) = scale(suffix)?;
        let scaled = digits.checked_mul(factor)?;
        let power = power.checked_add(9 - i32::try_from(fraction.len()).ok()?)?;
        let shift = 10_u128.checked_pow(power.unsigned_abs());
        let nanos = match power {
            0.. => scaled.checked_mul(shift?)?,
            _ => scaled.div_ceil(shift.unwrap_or(u128::MAX)),
        };
        let nanos = i128::try_from(nanos).ok()?;
        Some(Self(if is_negative { -nanos } else { nanos }))
    }

    pub fn nanos(self) -> i128 {
        self.0
    }

    /// Thousandths, rounded up.
    pub fn millis(self) -> i64 {
        self.rounded_up(NANOS_PER_UNIT / 1000)
    }

    /// Whole units, rounded up.
    pub fn units(self) -> i64 {
        self.rounded_up(NANOS_PER_UNIT)
    }

    /// Rounded down, by the floating-point steps of `karmadactl top`, so that the two agree.
    pub fn percent_of(self, whole: Self) -> Option<i32> {
        (whole.0 > 0).then(|| (self.millis() as f64 / whole.millis() as f64 * 100.0) as i32)
    }

    fn rounded_up(self, step: i128) -> i64 {
        let steps = self.0.saturating_add(step - 1).div_euclid(step);
        steps.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }
}

/// A suffix as a factor and a power of ten.
fn scale(suffix: &str) -> Option<(u128, i32)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(rank) = BINARY.iter().position(|known| *known == suffix) {
        return Some((1 << (10 * (rank + 1)), 0));
    }
    match DECIMAL.iter().position(|known| *known == suffix) {
        Some(rank) => Some((1, 3 * rank as i32 - 9)),
        None => Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(quantities: I) -> Self {
        quantities.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_is_read_exactly() {
        for (text, millis) in [
            ("0", 0),
            ("1", 1000),
            ("+.5", 500),
            ("2.", 2000),
            ("-250m", -250),
            ("1500001n", 2),
            ("1001u", 2),
            ("1k", 1_000_000),
            ("1.5Ki", 1_536_000),
            ("12e2", 1_200_000),
            ("1E-2", 10),
            ("1e-99", 1),
            ("9007199254740993m", 9_007_199_254_740_993),
        ] {
            assert_eq!(
                Quantity::parse(text).map(Quantity::millis),
                Some(millis),
                "{text}"
            );
        }
        assert_eq!(Quantity::parse("1E").unwrap().units(), 10_i64.pow(18));
    }

    #[test]
    fn what_is_no_quantity_is_not_zero() {
        for text in [
            "",
            "Mi",
            ".",
            "1.2.3",
            "1 Mi",
            "1K",
            "1e",
            "--1",
            "1e99",
            "1e2147483647",
        ] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }

    #[test]
    fn sums_are_made_before_rounding() {
        let parts = ["1500001n"; 4].map(|text| Quantity::parse(text).unwrap());
        assert_eq!(parts.into_iter().sum::<Quantity>().millis(), 7);
    }
}
