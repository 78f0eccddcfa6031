//! Lower and upper case by Unicode 17, whatever compiles this.
//!
//! The standard library and ICU4X both follow the newest Unicode, in which old letters gain cases.
//! That would move stored keys, and holding ICU4X back would hold it back for every application too.

mod unicode17;

use compact_str::CompactString;

/// Each list is sorted by code point.
struct Mapping {
    /// The first and last character, the stride between those that map, and how far they move.
    runs: &'static [(u32, u32, u32, i32)],
    /// Characters that become several.
    expansions: &'static [(u32, &'static str)],
}

impl Mapping {
    fn push(&self, character: char, out: &mut CompactString) {
        let code = u32::from(character);
        if let Ok(at) = self.expansions.binary_search_by_key(&code, |(from, _)| *from) {
            return out.push_str(self.expansions[at].1);
        }
        let moved = match self.runs.get(self.runs.partition_point(|(_, last, ..)| *last < code)) {
            Some(&(first, _, stride, distance)) if first <= code && (code - first).is_multiple_of(stride) => {
                char::from_u32(code.wrapping_add_signed(distance))
            }
            _ => None,
        };
        out.push(moved.unwrap_or(character));
    }
}

fn is_in(ranges: &[(u32, u32)], character: char) -> bool {
    let code = u32::from(character);
    ranges.get(ranges.partition_point(|(_, last)| *last < code)).is_some_and(|(first, _)| *first <= code)
}

fn reaches_a_cased_letter(mut characters: impl Iterator<Item = char>) -> bool {
    characters.find(|it| !is_in(unicode17::IGNORABLE, *it)).is_some_and(|it| is_in(unicode17::CASED, it))
}

pub fn lower(text: &str) -> CompactString {
    let ends_a_word = |at: usize| {
        reaches_a_cased_letter(text[..at].chars().rev()) && !reaches_a_cased_letter(text[at..].chars().skip(1))
    };
    let mut out = CompactString::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        match character {
            ..='\x7f' => out.push(character.to_ascii_lowercase()),
            'Σ' if ends_a_word(at) => out.push('ς'),
            _ => unicode17::LOWER.push(character, &mut out),
        }
    }
    out
}

pub fn upper(text: &str) -> CompactString {
    let mut out = CompactString::with_capacity(text.len());
    for character in text.chars() {
        match character {
            ..='\x7f' => out.push(character.to_ascii_uppercase()),
            _ => unicode17::UPPER.push(character, &mut out),
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hash is of the same text from the standard library of Rust 1.95, which built format 1.
    #[test]
    fn every_character_maps_as_it_did_in_format_1_also_beside_a_sigma() {
        let mut text = String::new();
        for it in '\0'..=char::MAX {
            text.extend([lower(&format!("{it}Σ A{it}Σ AΣ{it} AΣ{it}A")).as_str(), &upper(&it.to_string())]);
        }
        assert_eq!(crate::key::hash(&text), "riDghqlHpJAzcjEmf1g_Z0cSNa9ib-IxtmpTw3c6mIE");
    }

    #[test]
    fn letters_that_gained_a_case_in_unicode_18_have_none() {
        assert_eq!(upper("\u{277}\u{27c}ß"), "\u{277}\u{27c}SS");
        assert_eq!(lower("ΟΔΟΣ İ"), "οδος i\u{307}");
    }
}
