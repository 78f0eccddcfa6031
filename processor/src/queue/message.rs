//! What travels on the work queue. `docs/formats.md` shows the JSON.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use xgsi_core::{
    EntryKey, Index, IndexId, Item,
    control::FORMAT,
    limits::{PARTITION_KEY_BYTES, SORT_KEY_BYTES},
    time::Time,
    to_json,
};

/// Under the 64 KB that SQS bills as one request, and over the longest note.
const MESSAGE_BYTES: usize = 60_000;

/// A request to check one row against its base item, later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note<'a> {
    pub index: Cow<'a, IndexId>,
    /// The base item's key. Empty for a row that names no item that could have made it.
    pub item: Cow<'a, Item>,
    pub entry: Cow<'a, EntryKey>,
    /// How many rechecks have passed it on.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub round: u32,
    /// Since when the row has been waiting for a write, if it is known to be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owed_since: Option<Time>,
}

fn is_zero(round: &u32) -> bool {
    *round == 0
}

impl<'a> Note<'a> {
    /// `item` is the base item, or only its key.
    pub fn new(index: &'a Index, item: &'a Item, entry: &'a EntryKey) -> Self {
        let is_key = item.len() <= index.key_schema.0.len();
        let item = if is_key { Cow::Borrowed(item) } else { Cow::Owned(index.key_schema.key(item)) };
        Self { index: Cow::Borrowed(&index.id), item, entry: Cow::Borrowed(entry), round: 0, owed_since: None }
    }

    /// Whether its row is one that its index could have. DynamoDB refuses a whole batch for one bad key.
    fn is_sound(&self) -> bool {
        let EntryKey { violation, pk, sk } = &*self.entry;
        (1..=PARTITION_KEY_BYTES).contains(&pk.len())
            && (1..=SORT_KEY_BYTES).contains(&sk.len())
            && (!violation || *pk == self.index.violations_partition())
    }

    pub fn into_owned(self) -> Note<'static> {
        let (index, item) = (Cow::Owned(self.index.into_owned()), Cow::Owned(self.item.into_owned()));
        Note { index, item, entry: Cow::Owned(self.entry.into_owned()), round: self.round, owed_since: self.owed_since }
    }
}

/// A worker's turn at a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub job: String,
    pub run: u64,
    /// `None` to conclude the job.
    pub segment: Option<u32>,
    /// Rises along a segment's chain, so that a duplicate can be told from a successor.
    pub number: u64,
}

/// One message.
#[derive(Debug, PartialEq)]
pub enum Message {
    Notes(Vec<Note<'static>>),
    Turn(Turn),
    /// Wakes a processor, and shows that the queue is being read.
    Ping,
    /// Lambda's report that it gave up on stream records, the newest of which is from this time.
    Discarded(Option<Time>),
}

#[derive(Deserialize)]
struct Envelope {
    format: Option<i64>,
    notes: Option<Vec<Note<'static>>>,
    turn: Option<Turn>,
    ping: Option<bool>,
    #[serde(rename = "DDBStreamBatchInfo")]
    discarded: Option<BatchInfo>,
}

#[derive(Deserialize)]
struct BatchInfo {
    #[serde(rename = "approximateArrivalOfLastRecord")]
    last: Option<String>,
}

impl Message {
    pub fn notes(&self) -> &[Note<'static>] {
        if let Self::Notes(notes) = self { notes } else { &[] }
    }

    /// `None` for anything that this release cannot read.
    pub fn parse(body: &str) -> Option<Self> {
        match serde_json::from_str(body).ok()? {
            Envelope { discarded: Some(BatchInfo { last }), .. } => {
                let last = last
                    .and_then(|text| humantime::parse_rfc3339(&text).ok()?.duration_since(std::time::UNIX_EPOCH).ok());
                Some(Self::Discarded(last.map(|elapsed| Time(0) + elapsed)))
            }
            Envelope { format: Some(FORMAT), notes: Some(notes), .. } => {
                notes.iter().all(Note::is_sound).then_some(Self::Notes(notes))
            }
            Envelope { format: Some(FORMAT), turn: Some(turn), .. } => Some(Self::Turn(turn)),
            Envelope { format: Some(FORMAT), ping: Some(true), .. } => Some(Self::Ping),
            _ => None,
        }
    }
}

/// JSON leaves these two characters raw, and SQS refuses them.
fn queue_safe(json: String) -> String {
    if json.is_ascii() { json } else { json.replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff") }
}

fn envelope(field: &str, json: &str) -> String {
    format!(r#"{{"format":{FORMAT},"{field}":{json}}}"#)
}

pub fn ping_body() -> String {
    envelope("ping", "true")
}

impl Turn {
    pub fn body(&self) -> String {
        envelope("turn", &to_json(self))
    }
}

/// Packs notes into as few message bodies as will hold them.
pub fn pack<'a>(notes: impl IntoIterator<Item = Note<'a>>) -> Vec<String> {
    let mut lists = Vec::<String>::new();
    for note in notes {
        let json = queue_safe(to_json(&note));
        match lists.last_mut().filter(|list| list.len() + json.len() < MESSAGE_BYTES) {
            Some(list) => list.extend([",", &json]),
            None => lists.push(format!("[{json}")),
        }
    }
    lists.into_iter().map(|list| envelope("notes", &(list + "]"))).collect()
}
