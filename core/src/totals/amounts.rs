//! A count and its sums, as whole numbers that DynamoDB adds without rounding or refusing.
//!
//! A sum is cut into bands of 24 decimal places, which leaves 14 of DynamoDB's 38 digits for the carry.

use std::{
    collections::BTreeMap,
    iter::Sum,
    ops::{Add, Neg, Sub},
};

use bigdecimal::{BigDecimal, ToPrimitive, Zero, num_bigint::BigInt};
use compact_str::{CompactString, format_compact};

use crate::{Item, Number, Value, entry::SHARE, limits::SUMS};

const BAND_DIGITS: u32 = 24;
/// Decimal places in the lowest band. DynamoDB's last digit is at most at 167, and one band spans 1E-12 to 1E+12.
const PLACES: i64 = 180;
const BANDS: u32 = 13;
const COUNT: &str = "n";
/// Adds up to 0 over a group's slots, except to a reader who sees only half of a fold.
const MOVED: &str = "m";

/// By attribute, with none that is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Amounts(BTreeMap<CompactString, i128>);

fn band_name(sum: usize, band: u32) -> CompactString {
    format_compact!("s{sum}b{band}")
}

impl Amounts {
    /// What an entry with this share adds.
    pub fn of_share(share: Option<&str>) -> Self {
        let Some(share) = share else { return Self::default() };
        let mut amounts = Self::one(COUNT, 1);
        let band_size = BigInt::from(10).pow(BAND_DIGITS);
        for (sum, text) in share.split(' ').skip(1).take(SUMS).enumerate() {
            let Some(value) = text.parse::<Number>().ok().and_then(|number| number.exact()) else { continue };
            let (mut rest, mut band) = (value.with_scale(PLACES).into_bigint_and_scale().0, 0);
            while !rest.is_zero() {
                amounts.put(band_name(sum, band), (&rest % &band_size).to_i128().expect("24 digits"));
                (rest, band) = (rest / &band_size, band + 1);
            }
        }
        amounts
    }

    /// What a stored entry adds.
    pub fn of_entry(row: &Item) -> Self {
        Self::of_share(row.text(SHARE))
    }

    /// What a row of a totals table holds.
    pub(crate) fn of_slot(row: &Item) -> Self {
        let mut amounts = Self::default();
        for (name, value) in row.iter().filter(|(name, _)| [COUNT, MOVED].contains(name) || name.starts_with('s')) {
            let whole = value.as_number().and_then(Number::exact).and_then(|exact| exact.to_i128());
            amounts.put(name.into(), whole.unwrap_or(0));
        }
        amounts
    }

    fn one(name: &str, amount: i128) -> Self {
        let mut amounts = Self::default();
        amounts.put(name.into(), amount);
        amounts
    }

    fn put(&mut self, name: CompactString, more: i128) {
        let amount = self.0.remove(&name).unwrap_or(0).saturating_add(more);
        self.0.extend((amount != 0).then_some((name, amount)));
    }

    /// The mark that a fold leaves on this many slots.
    pub(super) fn moved(slots: i128) -> Self {
        Self::one(MOVED, slots)
    }

    /// Without the marks of folds.
    pub(super) fn plain(&self) -> Self {
        Self(self.0.iter().filter(|(name, _)| *name != MOVED).map(|(name, it)| (name.clone(), *it)).collect())
    }

    /// Whether these are the slots of whole groups, read while no fold was half done.
    pub(crate) fn is_whole(&self) -> bool {
        !self.0.contains_key(MOVED)
    }

    /// Whether it adds nothing.
    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    /// The number of entries.
    pub fn count(&self) -> i128 {
        self.0.get(COUNT).copied().unwrap_or(0)
    }

    /// The sum at this place in the definition.
    pub(crate) fn sum(&self, sum: usize) -> Number {
        let band = |band| {
            let amount = BigInt::from(*self.0.get(&band_name(sum, band))?);
            Some(BigDecimal::new(amount, PLACES - i64::from(band * BAND_DIGITS)))
        };
        Number::of_any_length(&(0..BANDS).filter_map(band).sum())
    }

    /// Each attribute with its value.
    pub(super) fn attributes(&self) -> impl Iterator<Item = (&str, Value)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), Number::of_any_length(&(*amount).into()).into()))
    }
}

impl Add for Amounts {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        other.0.into_iter().for_each(|(name, amount)| self.put(name, amount));
        self
    }
}

impl Neg for Amounts {
    type Output = Self;

    fn neg(mut self) -> Self {
        self.0.values_mut().for_each(|amount| *amount = amount.saturating_neg());
        self
    }
}

impl Sub for Amounts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Sum for Amounts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(numbers: &[&str]) -> Amounts {
        numbers.iter().map(|number| Amounts::of_share(Some(&format!("1 {number}")))).sum()
    }

    #[test]
    fn a_sum_is_exact_however_far_apart_its_numbers_are() {
        let sum = |numbers: &[&str]| total(numbers).sum(0).as_str().to_owned();
        assert_eq!(sum(&["0.30000000000000004", "1E+30"]), format!("1{}.30000000000000004", "0".repeat(30)));
        assert_eq!(sum(&["0.1", "0.2", "-1e125", "1e125"]), "0.3");
        assert_eq!(sum(&["-31.5", "1e-13"]), "-31.4999999999999");
        let (finest, largest) = (format!("1.{}e-130", "7".repeat(37)), format!("9.{}e125", "9".repeat(37)));
        let exact = |text: &str| text.parse::<BigDecimal>().unwrap();
        assert_eq!(exact(&sum(&[&finest, &largest, &largest])), exact(&finest) + exact(&largest) * 2);
    }

    #[test]
    fn taking_every_share_back_leaves_nothing() {
        let numbers = ["999999999999.5", "0.5", "-7e40"];
        assert!((total(&numbers) - total(&numbers[..1]) - total(&numbers[1..])).is_zero());
        assert_eq!(total(&["31.5"]).attributes().count(), 2);
    }
}
