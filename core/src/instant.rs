//! Instants as text that sorts in their order: `2027-01-05T18:30:00.000Z`. No time zone database is used.

use compact_str::{CompactString, format_compact};
use jiff::{SignedDuration, civil::DateTime, fmt::temporal::Pieces};

use crate::Number;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
/// The first instant, whose end also completes a year or a month.
const FIRST: &str = "0000-01-01T00:00:00.000Z";
const DATE_BYTES: usize = 10;

/// `None` before the year 0, whose sign would not sort.
fn spell(utc: DateTime) -> Option<CompactString> {
    (utc.year() >= 0).then(|| format_compact!("{utc:.3}Z"))
}

/// From ISO 8601 text. A date alone is midnight, and no offset is UTC.
pub fn from_text(text: &str) -> Option<CompactString> {
    let pieces = Pieces::parse(text).ok()?;
    let ahead = match pieces.to_numeric_offset() {
        Some(offset) => offset.seconds(),
        // What a zone's name means changes with the law.
        None if pieces.time_zone_annotation().is_some() => return None,
        None => 0,
    };
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    spell(local.checked_sub(SignedDuration::from_secs(ahead.into())).ok()?)
}

/// From a count since 1970, of units that each have this many milliseconds.
pub fn from_count(count: &Number, unit: u32) -> Option<CompactString> {
    spell(EPOCH.checked_add(SignedDuration::from_millis(count.whole_after_scaling(unit)?)).ok()?)
}

/// Whether an instant could start with this text.
pub fn is_start(text: &str) -> bool {
    let fits = |(it, model): (u8, u8)| if model.is_ascii_digit() { it.is_ascii_digit() } else { it == model };
    let has_a_real_date = || text.get(..DATE_BYTES).is_none_or(|date| from_text(date).is_some());
    text.len() <= FIRST.len() && text.bytes().zip(FIRST.bytes()).all(fits) && has_a_real_date()
}

/// The instant's first characters, if no earlier instant starts with them; otherwise all of it.
pub fn shortened(instant: &str, length: usize) -> &str {
    instant.split_at_checked(length).filter(|(_, rest)| FIRST.ends_with(rest)).map_or(instant, |(start, _)| start)
}

/// As [`from_text`], but a query may also give a year or a month, for its first moment.
pub fn from_bound(text: &str) -> Option<CompactString> {
    match text.len() {
        4 | 7 if is_start(text) => from_text(&format!("{text}{}", &FIRST[text.len()..DATE_BYTES])),
        _ => from_text(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_of_any_offset_and_precision_becomes_utc_to_the_millisecond() {
        for (text, instant) in [
            ("2027-01-05", "2027-01-05T00:00:00.000Z"),
            ("2027-01-05T18:30", "2027-01-05T18:30:00.000Z"),
            ("2027-01-05 18:30:00.123999+00:00", "2027-01-05T18:30:00.123Z"),
            ("2027-01-01T01:30:00+0530", "2026-12-31T20:00:00.000Z"),
            ("20270105T183000Z", "2027-01-05T18:30:00.000Z"),
            ("2027-01-05T19:30:00+01:00[Europe/Paris]", "2027-01-05T18:30:00.000Z"),
            ("9999-12-31T23:59:59Z", "9999-12-31T23:59:59.000Z"),
            ("0001-01-01T00:00:00", "0001-01-01T00:00:00.000Z"),
        ] {
            assert_eq!(from_text(text).as_deref(), Some(instant));
        }
        for text in ["2027-01", "2027-02-30", "5 Jan 2027", "2027-01-05T18:30[Europe/Paris]", "-000001-01-01", ""] {
            assert_eq!(from_text(text), None, "{text}");
        }
        assert_eq!(from_bound("2027-03").unwrap(), "2027-03-01T00:00:00.000Z");
    }

    #[test]
    fn counts_are_rounded_down_and_bounded_by_four_digit_years() {
        let at = |count: &str, unit| from_count(&count.parse().unwrap(), unit);
        assert_eq!(at("1799173800.9999", 1000).unwrap(), "2027-01-05T18:30:00.999Z");
        assert_eq!(at("-0.5", 1).unwrap(), "1969-12-31T23:59:59.999Z");
        assert_eq!([at("1799173800000", 1000), at("1e100", 1), at("-7e13", 1)], [None, None, None]);
    }
}
