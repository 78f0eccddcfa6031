//! What travels on the work queue. `docs/formats.md` shows the JSON.

use std::{borrow::Cow, time::SystemTime};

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
    /// Whether it is for a record that was taken for a replay, and so may be owed nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_replay: bool,
    /// Whether its write went to a slot of the totals that should be folded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub folds: bool,
}

fn is_zero(round: &u32) -> bool {
    *round == 0
}

impl<'a> Note<'a> {
    /// `item` is the base item, or only its key.
    pub fn new(index: &'a Index, item: &'a Item, entry: &'a EntryKey) -> Self {
        let is_key = item.len() <= index.key_schema.0.len();
        let item = if is_key { Cow::Borrowed(item) } else { Cow::Owned(index.key_schema.key(item)) };
        Self {
            index: Cow::Borrowed(&index.id),
            item,
            entry: Cow::Borrowed(entry),
            round: 0,
            owed_since: None,
            is_replay: false,
            folds: false,
        }
    }

    /// Whether a write for its row is known to have been given up.
    pub fn is_given_up(&self) -> bool {
        self.owed_since.is_some() && !self.is_replay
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
        let Self { round, owed_since, is_replay, folds, .. } = self;
        Note { index, item, entry: Cow::Owned(self.entry.into_owned()), round, owed_since, is_replay, folds }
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
    Ping {
        /// Whether someone is waiting for the watermark.
        is_urgent: bool,
    },
    /// Lambda's report that it gave up on stream records.
    Discarded {
        /// The time of the newest.
        newest: Option<Time>,
        /// Whether it had tried them again and again, and not only found them too old.
        was_retried: bool,
    },
}

/// What came from a queue.
#[derive(Debug, Default)]
pub struct Delivery {
    /// `None` for anything that this release cannot read.
    pub message: Option<Message>,
    /// When it fell due, if it says.
    pub due: Option<Time>,
}

#[derive(Deserialize)]
struct Envelope {
    format: Option<i64>,
    notes: Option<Vec<Note<'static>>>,
    turn: Option<Turn>,
    ping: Option<bool>,
    #[serde(default)]
    urgent: bool,
    due: Option<Time>,
    #[serde(rename = "requestContext", default)]
    context: RequestContext,
    #[serde(rename = "DDBStreamBatchInfo")]
    discarded: Option<BatchInfo>,
}

#[derive(Default, Deserialize)]
struct RequestContext {
    #[serde(rename = "approximateInvokeCount")]
    invocations: Option<u64>,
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
        Delivery::parse(body).message
    }
}

impl Delivery {
    pub fn parse(body: &str) -> Self {
        serde_json::from_str(body).map(|it: Envelope| Self { due: it.due, message: it.open() }).unwrap_or_default()
    }
}

impl Envelope {
    fn open(self) -> Option<Message> {
        match self {
            Self { discarded: Some(BatchInfo { last }), context, .. } => {
                let last = last.and_then(|text| humantime::parse_rfc3339(&text).ok());
                let newest = last.and_then(|time| Some(Time(0) + time.duration_since(SystemTime::UNIX_EPOCH).ok()?));
                Some(Message::Discarded { newest, was_retried: context.invocations.is_some_and(|count| count > 1) })
            }
            Self { format: Some(FORMAT), notes: Some(notes), .. } => {
                notes.iter().all(Note::is_sound).then_some(Message::Notes(notes))
            }
            Self { format: Some(FORMAT), turn: Some(turn), .. } => Some(Message::Turn(turn)),
            Self { format: Some(FORMAT), ping: Some(true), urgent, .. } => Some(Message::Ping { is_urgent: urgent }),
            _ => None,
        }
    }
}

/// JSON leaves these two characters raw, and SQS refuses them.
fn queue_safe(json: String) -> String {
    if json.is_ascii() { json } else { json.replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff") }
}

/// A message's JSON, but for its envelope.
pub struct Content(String);

impl Content {
    pub fn ping(is_urgent: bool) -> Self {
        Self(format!(r#""ping":true,"urgent":{is_urgent}"#))
    }

    /// Packs notes into as few messages as will hold them.
    pub fn pack<'a>(notes: impl IntoIterator<Item = Note<'a>>) -> Vec<Self> {
        let mut lists = Vec::<String>::new();
        for note in notes {
            let json = queue_safe(to_json(&note));
            match lists.last_mut().filter(|list| list.len() + json.len() < MESSAGE_BYTES) {
                Some(list) => list.extend([",", &json]),
                None => lists.push(format!(r#""notes":[{json}"#)),
            }
        }
        lists.into_iter().map(|list| Self(list + "]")).collect()
    }

    pub(super) fn body(&self, due: Time) -> String {
        format!(r#"{{"format":{FORMAT},"due":{},{}}}"#, due.0, self.0)
    }
}

impl Turn {
    pub fn content(&self) -> Content {
        Content(format!(r#""turn":{}"#, to_json(self)))
    }
}
