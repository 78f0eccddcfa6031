//! A few definitions, and what their derived tables must hold, written without any of xgsi's logic.

use std::collections::BTreeSet;

use fastrand::Rng;
use sha2::{Digest, Sha256};
use xgsi_core::{Item, Number, Value, to_json};

use crate::item;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    ByStatus,
    ByStatusAndDay,
    ByTag,
    Overloaded,
    ByScore,
    ByWord,
    ByPiece,
    Summed,
    CountedTags,
}

pub const SHAPES: [Shape; 9] = [
    Shape::ByStatus,
    Shape::ByStatusAndDay,
    Shape::ByTag,
    Shape::Overloaded,
    Shape::ByScore,
    Shape::ByWord,
    Shape::ByPiece,
    Shape::Summed,
    Shape::CountedTags,
];

/// Each status as a key's prefixes, and each score's floor in descending order, as the formats page spells them.
const PREFIXES: [(&str, &[&str]); 2] = [("NEW", &["new"]), ("PAID", &["pai", "paid"])];
const FLOORS: [(i64, &str); 3] = [(-15, "b1cecdcbc881~"), (0, "b0~"), (900, "afcecccdc6~")];

/// Numbers, each with its key part as the formats page spells it.
const SCORES: [(i64, &str); 3] = [(-15, "N12484~"), (0, "O"), (900, "P1329")];

/// A whole `xgsi.toml`.
pub fn config(table: &str, settle_seconds: u64, indexes: &[(&str, Shape)]) -> String {
    let sections: String = indexes.iter().map(|(name, shape)| shape.section(name)).collect();
    format!("table = \"{table}\"\nsettle = \"{settle_seconds}s\"\n{sections}")
}

/// The key of one of a table's numbered items.
pub fn key(number: usize) -> Item {
    item([("PK", &format!("P{}", number / 2)), ("SK", ["ORDER", "PROFILE"][number % 2])])
}

/// The numbers of the items whose keys stand in some JSON.
pub fn numbers_in(json: &str) -> impl Iterator<Item = usize> {
    json.split(r#""PK":{"S":"P"#).skip(1).filter_map(|rest| {
        let (half, rest) = rest.split_once(r#""},"SK":{"S":""#)?;
        Some(half.parse::<usize>().ok()? * 2 + usize::from(rest.starts_with("PROFILE")))
    })
}

/// A state for that item, from few enough that states recur.
pub fn random_item(number: usize, rng: &mut Rng) -> Item {
    let mut item = key(number);
    match rng.u8(..12) {
        0 => {}
        1 => item.insert("status", 7),
        2 => item.insert("status", Value::Null),
        pick => item.insert("status", ["NEW", "PAID"][usize::from(pick % 2)]),
    }
    item.insert("day", ["Mon", "Tue"][rng.usize(..2)]);
    item.insert("note", rng.i64(0..2));
    item.insert("score", SCORES[rng.usize(..3)].0);
    item.insert("tags", Value::L((0..rng.u8(..3)).map(|_| ["a", "b", "c"][rng.usize(..3)].into()).collect()));
    item
}

/// Rows as JSON, for comparing and for showing.
pub fn as_set<'a>(rows: impl IntoIterator<Item = &'a Item>) -> BTreeSet<String> {
    rows.into_iter().map(to_json).collect()
}

impl Shape {
    pub fn section(self, name: &str) -> String {
        let body = match self {
            Self::ByStatus => "partition = '{status}'\nprojection = ['note']".to_owned(),
            Self::ByStatusAndDay => "partition = '{status}'\nsort = '{day}'\nprojection = 'keys_only'".to_owned(),
            Self::ByScore => {
                "partition = '{status}'\nsort = '{score:N}'\nshards = 3\nprojection = 'keys_only'".to_owned()
            }
            Self::ByWord => "partition = '{status|fold|words|prefixes:3:4}'
                 sort = '{score|floor:10|desc}'
                 projection = 'keys_only'"
                .to_owned(),
            Self::ByPiece => "partition = \"{status|or:'NONE'}\"
                 sort = [\"{PK|split:'P':-1}\", '{note|time:s}']
                 projection = 'keys_only'"
                .to_owned(),
            Self::Summed => "partition = '{status}'\nsort = '{day}'\nprojection = ['note', 'score']\nsum = ['score']\nbucket = 'value'".to_owned(),
            Self::CountedTags => "partition = '{tags[]}'\nprojection = ['note']\ncount = true".to_owned(),
            Self::ByTag => "when = 'note > 0'\npartition = '{tags[]}'\nprojection = 'all'".to_owned(),
            Self::Overloaded => format!(
                "projection = ['note']
                 [index.{name}.entity.user]
                 when = \"SK = 'PROFILE'\"
                 partition = 'DAY#{{day|lower}}'
                 sort = '{{PK}}'
                 [index.{name}.entity.order]
                 when = \"begins_with(SK, 'ORD')\"
                 partition = 'STATUS#{{status}}'
                 sort = '{{day}}'"
            ),
        };
        format!("[index.{name}]\n{body}\n")
    }

    fn rows(self, item: &Item) -> Vec<Item> {
        let text = |name| item.text(name).unwrap_or_default();
        let row = |partition: &str, sort: Option<&str>, kept: &[&str]| {
            let is_kept = |name: &str| ["PK", "SK"].contains(&name) || kept.contains(&name) || self == Self::ByTag;
            let mut row: Item =
                item.iter().filter(|(name, _)| is_kept(name)).map(|(name, it)| (name, it.clone())).collect();
            match (self, item.get("score").and_then(Value::as_number)) {
                (Self::Summed, score) => row.insert("xgsi_total", format!("1 {}", score.map_or("0", Number::as_str))),
                (Self::CountedTags, _) => row.insert("xgsi_total", "1"),
                _ => {}
            }
            row.insert("xgsi_pk", partition);
            row.insert("xgsi_sk", Vec::from_iter(sort.into_iter().chain([text("PK"), text("SK")])).join("\u{1}"));
            row
        };
        match (self, text("status")) {
            (Self::ByTag, _) if item.get("note") == Some(&1.into()) => {
                let tags = item.get("tags").and_then(Value::members).unwrap_or_default();
                tags.iter().filter_map(Value::as_str).map(|tag| row(tag, None, &[])).collect()
            }
            (Self::CountedTags, _) => {
                let tags = item.get("tags").and_then(Value::members).unwrap_or_default();
                tags.iter().filter_map(Value::as_str).map(|tag| row(tag, None, &["note"])).collect()
            }
            (Self::Overloaded | Self::ByStatusAndDay | Self::Summed, _) if text("day").is_empty() => Vec::new(),
            (Self::Overloaded, _) if text("SK") == "PROFILE" => {
                vec![row(&format!("DAY#{}", text("day").to_lowercase()), Some(text("PK")), &["day", "note"])]
            }
            (Self::ByPiece, _) if self.is_violated_by(item) => Vec::new(),
            (Self::ByPiece, status) => {
                let seconds = item.get("note").and_then(Value::as_number).map(Number::as_str);
                let sort = seconds.map(|it| format!("{}\u{1}1970-01-01T00:00:0{it}.000Z", &text("PK")[1..]));
                let partition = if status.is_empty() { "NONE" } else { status };
                sort.iter().map(|sort| row(partition, Some(sort), &["status", "note"])).collect()
            }
            (Self::ByTag, _) | (_, "") => Vec::new(),
            (Self::ByScore, status) => {
                let hash = Sha256::digest(format!("{}\u{1}{}", text("PK"), text("SK")));
                let partition =
                    format!("{status}\u{1}{}", u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]) % 3);
                let scores = SCORES.iter().filter(|(score, _)| item.get("score") == Some(&(*score).into()));
                scores.map(|(_, part)| row(&partition, Some(part), &["status", "score"])).collect()
            }
            (Self::ByWord, status) => {
                let floor = FLOORS.iter().find(|(score, _)| item.get("score") == Some(&(*score).into()));
                let prefixes = PREFIXES.iter().filter(|(own, _)| *own == status).flat_map(|(_, prefixes)| *prefixes);
                prefixes.filter_map(|prefix| Some(row(prefix, Some(floor?.1), &["score"]))).collect()
            }
            (Self::Summed, status) => vec![row(status, Some(text("day")), &["status", "day", "note", "score"])],
            (Self::ByStatus, status) => vec![row(status, None, &["status", "note"])],
            (Self::ByStatusAndDay, status) => vec![row(status, Some(text("day")), &["status", "day"])],
            (Self::Overloaded, status) => {
                vec![row(&format!("STATUS#{status}"), Some(text("day")), &["status", "day", "note"])]
            }
        }
    }

    pub fn has_totals(self) -> bool {
        matches!(self, Self::Summed | Self::CountedTags)
    }

    /// The rows that a derived table must hold.
    pub fn expected<'a>(self, items: impl IntoIterator<Item = &'a Item>) -> BTreeSet<String> {
        as_set(&Vec::from_iter(items.into_iter().flat_map(|item| self.rows(item))))
    }

    /// Whether the item must be listed as a violation.
    pub fn is_violated_by(self, item: &Item) -> bool {
        let reads_status = !matches!(self, Self::ByTag | Self::CountedTags)
            && (self != Self::Overloaded || item.text("SK") == Some("ORDER"));
        reads_status
            && item
                .get("status")
                .is_some_and(|status| !matches!(status, Value::Null) && status.as_str().is_none_or(str::is_empty))
    }
}
