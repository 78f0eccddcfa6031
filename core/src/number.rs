//! DynamoDB's decimal numbers, kept as text so that all 38 digits survive.

use std::{cmp::Ordering, fmt, str::FromStr};

use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use compact_str::CompactString;
use serde::{Deserialize, Serialize};

const MAX_DIGITS: usize = 38;
const MIN_EXPONENT: i64 = -130;
const MAX_EXPONENT: i64 = 125;
/// Room for the smallest number written out in full; longer text is refused before it is parsed.
const MAX_TEXT_BYTES: usize = 512;

/// A number as DynamoDB spelled it. Equality and order go by value: `1000` equals `1e3`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Number(CompactString);

/// The text is not a number that DynamoDB can hold.
#[derive(Debug, thiserror::Error)]
#[error("not a number that DynamoDB can hold (38 digits, from 1E-130 to under 1E+126)")]
pub struct InvalidNumber;

/// A number in DynamoDB's range: its significant digits, and the power of ten of the first.
struct Decimal {
    value: BigDecimal,
    digits: String,
    exponent: i64,
}

impl Number {
    /// The text as it was given.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn decimal(&self) -> Option<Decimal> {
        // BigDecimal alone takes `1_000` and `.-5`.
        if self.0.len() > MAX_TEXT_BYTES || self.0.parse::<f64>().is_err() {
            return None;
        }
        let value = BigDecimal::from_str(&self.0).ok()?;
        // `normalized` does unchecked arithmetic on the scale.
        i32::try_from(value.fractional_digit_count()).ok()?;
        let value = value.normalized();
        let (integer, scale) = value.as_bigint_and_scale();
        let digits = integer.magnitude().to_string();
        let exponent = digits.len() as i64 - 1 - scale;
        let fits = digits.len() <= MAX_DIGITS && (MIN_EXPONENT..=MAX_EXPONENT).contains(&exponent);
        fits.then_some(Decimal { value, digits, exponent })
    }

    /// The one spelling of this value, with no exponent: `1.50e2` gives `150`.
    pub fn plain(&self) -> Option<String> {
        Some(self.decimal()?.value.to_plain_string())
    }

    /// Text whose byte order is the numeric order. `docs/formats.md` specifies it.
    pub fn sortable(&self) -> Option<String> {
        let Decimal { value, digits, exponent } = self.decimal()?;
        Some(if value.is_zero() {
            "O".to_owned()
        } else if value.is_negative() {
            format!("N{:03}{}~", MAX_EXPONENT - exponent, complement(&digits))
        } else {
            format!("P{:03}{digits}", exponent - MIN_EXPONENT)
        })
    }

    /// The inverse of [`Number::sortable`].
    pub fn from_sortable(text: &str) -> Option<Self> {
        if text == "O" {
            return Some(Self::from(0));
        }
        let (biased, digits) = (text.get(1..4)?.parse::<i64>().ok()?, text.get(4..)?);
        let scientific = match text.get(..1)? {
            "P" => format!("0.{digits}e{}", biased + MIN_EXPONENT + 1),
            "N" => format!("-0.{}e{}", complement(digits.strip_suffix('~')?), MAX_EXPONENT - biased + 1),
            _ => return None,
        };
        Self(scientific.into()).plain().map(|plain| Self(plain.into()))
    }

    /// The exact value, unless DynamoDB could not hold it.
    pub(crate) fn exact(&self) -> Option<BigDecimal> {
        Some(self.decimal()?.value)
    }

    /// The greatest multiple of `step` that is not above this, unless that has too many digits.
    pub(crate) fn floor(&self, step: &Self) -> Option<Self> {
        let (value, step) = (self.exact()?, step.exact()?);
        let rest = &value % &step;
        let excess = if rest.is_negative() { rest + step } else { rest };
        Self::from_exact(&(value - excess))
    }

    /// A sum, which may have more digits than DynamoDB holds.
    pub(crate) fn of_any_length(value: &BigDecimal) -> Self {
        Self(value.normalized().to_plain_string().into())
    }

    /// The number with this value, unless DynamoDB could not hold it.
    pub(crate) fn from_exact(value: &BigDecimal) -> Option<Self> {
        Self::of_any_length(value).as_str().parse().ok()
    }

    /// This times `factor`, rounded down.
    pub(crate) fn whole_after_scaling(&self, factor: u32) -> Option<i64> {
        (self.exact()? * factor).with_scale_round(0, RoundingMode::Floor).to_i64()
    }

    /// Stored size, never an underestimate.
    pub(crate) fn size(&self) -> usize {
        self.0.len().min(MAX_DIGITS + 2) / 2 + 2
    }
}

fn complement(digits: &str) -> String {
    digits.bytes().map(|digit| char::from((b'9' + b'0').wrapping_sub(digit))).collect()
}

impl FromStr for Number {
    type Err = InvalidNumber;

    fn from_str(text: &str) -> Result<Self, InvalidNumber> {
        let number = Self(text.into());
        number.decimal().map(|_| number).ok_or(InvalidNumber)
    }
}

impl From<i64> for Number {
    fn from(value: i64) -> Self {
        Self(compact_str::ToCompactString::to_compact_string(&value))
    }
}

impl fmt::Display for Number {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        if self.0 == other.0 {
            return Ordering::Equal;
        }
        // Rounding keeps order, so floats settle all but near ties, and far more quickly. Adding zero clears its sign.
        let rounded = |number: &Self| number.0.parse().unwrap_or(f64::INFINITY) + 0.0;
        // Text that is no number, which only a damaged event can bring, equals only itself.
        let exact = |number: &Self| number.sortable().ok_or_else(|| number.0.clone());
        rounded(self).total_cmp(&rounded(other)).then_with(|| exact(self).cmp(&exact(other)))
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Number {}
