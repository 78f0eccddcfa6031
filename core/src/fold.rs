//! Text without case, accents or compatibility forms, by Unicode 18.
//!
//! Marks that spell a word, such as Devanagari's vowels or the voicing of kana, are no accents, and stay.

use compact_str::CompactString;
use unicase::UniCase;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// Whether people leave the character out when they search.
fn is_optional(character: char) -> bool {
    match character {
        // The blocks of accents that all scripts share.
        '\u{300}'..='\u{36f}' | '\u{1ab0}'..='\u{1aff}' | '\u{1dc0}'..='\u{1dff}' | '\u{fe20}'..='\u{fe2f}' => true,
        // Hebrew's and Arabic's vowel points.
        '\u{591}'..='\u{5c7}' | '\u{64b}'..='\u{670}' => is_combining_mark(character),
        // The soft hyphen, and selectors of a glyph.
        '\u{ad}' | '\u{fe00}'..='\u{fe0f}' => true,
        _ => false,
    }
}

/// Unicode does not take these apart.
fn plain_letter(character: char) -> char {
    match character {
        'đ' => 'd',
        'ħ' => 'h',
        'ı' => 'i',
        'ł' => 'l',
        'ø' => 'o',
        'ŧ' => 't',
        other => other,
    }
}

fn bare(text: &str) -> impl Iterator<Item = char> {
    text.nfkd().filter(|character| !is_optional(*character))
}

pub fn fold(text: &str) -> CompactString {
    if text.is_ascii() {
        return CompactString::from(text).to_ascii_lowercase();
    }
    // Each step can bring out more for the other: `㎒` holds capitals, and a folded letter may hold an accent.
    let caseless = UniCase::unicode(String::from_iter(bare(text))).to_folded_case();
    bare(&caseless).map(plain_letter).nfc().collect()
}

#[cfg(test)]
mod tests {
    use unicode_segmentation::UnicodeSegmentation;

    use super::*;

    #[test]
    fn case_accents_and_compatibility_forms_go() {
        let texts = ["Ｊosé", "Jose\u{301}", "Straße", "ŁÓDŹ", "Diyarbakır", "İzmir", "ΟΔΌΣ", "ﬁ㎒", "שָׁלוֹם"];
        let folded = ["jose", "jose", "strasse", "lodz", "diyarbakir", "izmir", "οδοσ", "fimhz", "שלום"];
        assert_eq!(texts.map(fold), folded);
    }

    #[test]
    fn marks_that_spell_a_word_stay() {
        for text in ["किताब", "がっこう", "한국어", "น้อง"] {
            assert_eq!(fold(text), text);
        }
    }

    /// If this fails after an update of a library, stored keys would move: keep the older release.
    #[test]
    fn every_character_folds_and_parts_words_as_it_did_when_keys_were_first_stored() {
        let mut text = String::new();
        for it in '\0'..=char::MAX {
            let folded = fold(it.encode_utf8(&mut [0; 4]));
            assert_eq!(fold(&folded), folded, "{it:?}");
            text.push_str(&folded);
            text.extend(format!("a{it}b 1{it}2 {it}").unicode_words().flat_map(|word| [word, " "]));
        }
        assert_eq!(crate::key::hash(&text), "tMgnFblmgV1zkA9uoKHXK860IOzfbz6yQdt-TtDAeKk");
    }
}
