//! How index keys become the strings `xgsi_pk` and `xgsi_sk`. `docs/formats.md` is the specification.
//!
//! Each part is turned into text whose byte order is the part's order and that holds no U+0000 or
//! U+0001. U+0001 then ends a part, and sorts before anything that could have continued it.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    Item, Number, Scalar, Value,
    definition::Template,
    limits::{PARTITION_KEY_BYTES, SORT_KEY_BYTES},
};

/// Partition key attribute of every table that xgsi makes.
pub const PK: &str = "xgsi_pk";
/// Sort key attribute of every table that xgsi makes.
pub const SK: &str = "xgsi_sk";

pub(crate) const END: char = '\u{1}';
pub(crate) const ESCAPE: char = '\u{2}';
/// Sorts after whatever follows the kept start of a long sort value.
pub(crate) const PAST_HASH: char = '\u{3}';
/// Follows a reversed part, and sorts after anything that could have continued it.
pub(crate) const REVERSED_END: char = '~';
/// Starts a hash. No escape sequence starts this way.
const HASHED: &str = "\u{2}#";
const HASH_BYTES: usize = 43;
/// An encoded sort value this long is cut, to leave room for two hashes.
const LONG_SORT_BYTES: usize = 928;
/// An encoded partition value longer than this is hashed, to leave room for the shard.
const LONG_PARTITION_BYTES: usize = PARTITION_KEY_BYTES - 8;

const _: () = assert!(LONG_SORT_BYTES + 3 + HASHED.len() + 2 * HASH_BYTES <= SORT_KEY_BYTES);

/// A stable, printable hash: SHA-256 as unpadded base64url.
pub fn hash(text: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(text))
}

/// The first eight bytes of SHA-256, big-endian.
pub fn digest(text: &str) -> u64 {
    u64::from_be_bytes(*Sha256::digest(text).first_chunk().expect("32 bytes"))
}

/// Appends one part, without its terminator. Gives `None` for a value that no key can be.
pub(crate) fn push_part(out: &mut String, part: &Value) -> Option<()> {
    match part {
        Value::S(text) if text.bytes().all(|byte| byte > ESCAPE as u8) => out.push_str(text),
        Value::S(text) => {
            for character in text.chars() {
                match character {
                    ..=ESCAPE => out.extend([ESCAPE, char::from(b'0' + character as u8)]),
                    _ => out.push(character),
                }
            }
        }
        Value::N(number) => out.push_str(&number.sortable()?),
        Value::B(bytes) => out.push_str(&hex::encode(bytes)),
        _ => return None,
    }
    Some(())
}

/// Appends a part in reverse order, without [`REVERSED_END`]. The start of a value gives the start of its text.
pub(crate) fn push_reversed(out: &mut String, part: &Value) -> Option<()> {
    let mut ascending = String::new();
    push_part(&mut ascending, part)?;
    out.push_str(&hex::encode(Vec::from_iter(ascending.bytes().map(|byte| !byte))));
    Some(())
}

/// Appends one part of a sort value, in its template's direction and without its terminator.
pub(crate) fn push_sort_part(out: &mut String, part: &Value, template: &Template) -> Option<()> {
    if !template.is_descending() {
        return push_part(out, part);
    }
    push_reversed(out, part).map(|()| out.push(REVERSED_END))
}

/// The leading parts of a sort value, each followed by its terminator.
pub(crate) fn encode_sort<'a>(parts: impl IntoIterator<Item = &'a Value>, templates: &[Template]) -> Option<String> {
    let mut out = String::with_capacity(64);
    for (part, template) in parts.into_iter().zip(templates) {
        push_sort_part(&mut out, part, template)?;
        out.push(END);
    }
    Some(out)
}

/// The parts of an encoded sort value.
pub(crate) fn decode_sort(encoded: &str, templates: &[Template]) -> Option<Vec<Value>> {
    let mut parts = encoded.split(END);
    let decode = |template: &Template| {
        let mut part = parts.next()?.to_owned();
        if template.is_descending() {
            let reversed = hex::decode(part.strip_suffix(REVERSED_END)?).ok()?;
            part = String::from_utf8(reversed.into_iter().map(|byte| !byte).collect()).ok()?;
        }
        Some(match template.kind() {
            Scalar::S => part.replace("\u{2}0", "\0").replace("\u{2}1", "\u{1}").replace("\u{2}2", "\u{2}").into(),
            Scalar::N => Number::from_sortable(&part)?.into(),
            Scalar::B => hex::decode(part).ok()?.into(),
        })
    };
    templates.iter().map(decode).collect()
}

/// `xgsi_pk` for these parts, in this shard if the index has shards.
pub(crate) fn partition_key<'a>(
    parts: impl ExactSizeIterator<Item = &'a Value> + Clone,
    shard: Option<u32>,
) -> Option<String> {
    if let (1, Some(Value::S(text)), None) = (parts.len(), parts.clone().next(), shard) {
        return Some(text.as_str().to_owned());
    }
    let mut key = String::with_capacity(64);
    for part in parts {
        push_part(&mut key, part)?;
        key.push(END);
    }
    key.pop();
    if key.len() > LONG_PARTITION_BYTES {
        key = format!("{HASHED}{}", hash(&key));
    }
    if let Some(shard) = shard {
        key.push(END);
        key.push_str(&shard.to_string());
    }
    Some(key)
}

/// The start of a long encoded sort value that `xgsi_sk` keeps. `None` if the value is kept whole.
pub(crate) fn kept_start(encoded: &str) -> Option<&str> {
    (encoded.len() >= LONG_SORT_BYTES).then(|| &encoded[..encoded.ceil_char_boundary(LONG_SORT_BYTES)])
}

/// `xgsi_sk` for an encoded sort value, and that value again if the key could not hold it whole.
pub(crate) fn sort_key(mut encoded: String, id: &ItemId) -> (String, Option<String>) {
    if let Some(start) = kept_start(&encoded) {
        return (format!("{start}{HASHED}{}{}", hash(&encoded), hash(&id.0)), Some(encoded));
    }
    if encoded.len() + id.0.len() <= SORT_KEY_BYTES {
        encoded.push_str(&id.0);
    } else {
        encoded.extend([HASHED, &hash(&id.0)]);
    }
    (encoded, None)
}

/// A base item's key as text: the tiebreaker. Two keys give the same text only if DynamoDB takes them as one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ItemId(String);

impl ItemId {
    pub(crate) fn shard(&self, shards: u32) -> u32 {
        (digest(&self.0) >> 32) as u32 % shards
    }

    /// Whether this item could have made an entry with that `xgsi_sk`.
    pub fn owns(&self, sort_key: &str) -> bool {
        sort_key.strip_suffix(&self.0).is_some_and(|rest| rest.is_empty() || rest.ends_with(END))
            || sort_key.contains(HASHED) && sort_key.ends_with(&hash(&self.0))
    }
}

/// The name and type of a key attribute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyAttribute {
    /// Its name.
    pub name: String,
    /// Its type.
    #[serde(rename = "type")]
    pub kind: Scalar,
}

/// A table's key attributes: the partition key, then the sort key if it has one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeySchema(pub Vec<KeyAttribute>);

impl KeySchema {
    /// The item's identity, or `None` if DynamoDB would not take its key for this table.
    pub fn id(&self, item: &Item) -> Option<ItemId> {
        let mut id = String::with_capacity(64);
        for (attribute, limit) in self.0.iter().zip([PARTITION_KEY_BYTES, SORT_KEY_BYTES]) {
            let value = item.get(&attribute.name)?;
            if value.scalar() != Some(attribute.kind) || !(1..=limit).contains(&value.size()) {
                return None;
            }
            push_part(&mut id, value)?;
            id.push(END);
        }
        id.pop();
        Some(ItemId(id))
    }

    /// Only the key attributes of an item.
    pub fn key(&self, item: &Item) -> Item {
        self.names().filter_map(|name| Some((name, item.get(name)?.clone()))).collect()
    }

    /// The attributes' names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|attribute| attribute.name.as_str())
    }
}

#[cfg(test)]
mod tests;
