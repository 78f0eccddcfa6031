//! What a demand on an attribute says about the value that a placeholder makes of it.
//!
//! A filter that only puts a value in a usual form, as `lower` or `time` does, applies to both sides of the demand.
//! One that loses part of the value weakens the demand, and the result says so. No message quotes a value.

use itertools::Itertools;

use crate::{
    Item, Number, Scalar, Value,
    definition::{Demand, Filter, Placeholder, Relation},
    instant,
};

/// A test of an item, for what its key does not settle.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Check {
    pub subject: Placeholder,
    pub relation: Relation,
    pub value: Value,
}

impl Check {
    pub fn holds(&self, item: &Item) -> bool {
        self.subject.all_values(item).iter().any(|own| self.relation.holds(own, &self.value))
    }
}

/// A test that the placeholder's value passes for each item that meets the demand.
#[derive(Clone, Debug)]
pub(super) struct Narrowed {
    pub relation: Relation,
    pub value: Value,
    /// Whether other items pass it too, even with `checks`.
    pub is_loose: bool,
    pub checks: Vec<Check>,
    /// Whether `value` stands for one of several that an item has, such as a word.
    is_member: bool,
}

/// Why a placeholder says nothing of a demand. It follows the attribute's name.
type Refused = String;

const OTHER_TEST: &str = "is keyed in a way that cannot answer this test";

/// One test, or one for each word of the value. An item must pass them all.
pub(super) fn narrow(placeholder: &Placeholder, demand: &Demand) -> Result<Vec<Narrowed>, Refused> {
    let is_member = placeholder.path.has_list() && !placeholder.has_fan() && demand.relation == Relation::Contains;
    let relation = if is_member { Relation::Equal } else { demand.relation };
    let mut tests =
        vec![Narrowed { relation, value: demand.value.clone(), is_loose: false, checks: vec![], is_member }];
    for place in 0..placeholder.filters.len() {
        tests = tests.into_iter().map(|test| test.through(placeholder, place)).flatten_ok().try_collect()?;
    }
    for test in &tests {
        test.expect(placeholder.kind())?;
        if test.relation == Relation::Contains {
            return Err("is keyed whole, and contains needs [], split, words, prefixes or keys".into());
        }
    }
    Ok(tests)
}

impl Narrowed {
    fn expect(&self, kind: Scalar) -> Result<(), Refused> {
        match self.value.scalar() == Some(kind) {
            true => Ok(()),
            false => Err(format!("must be compared with a value of type {kind}, not {}", self.value.tag())),
        }
    }

    fn text(&self) -> Result<&str, Refused> {
        self.expect(Scalar::S).map(|()| self.value.as_str().unwrap_or_default())
    }

    fn applied(&self, filter: &Filter) -> Result<Option<Value>, Refused> {
        filter.types().map_or(Ok(()), |(takes, _)| self.expect(takes))?;
        filter.apply(&self.value).map_err(|why| format!("is compared with a value that {why}"))
    }

    fn with(self, relation: Relation, value: Value) -> Self {
        Self { relation, value, ..self }
    }

    /// Keeps the test as it stands, to be tried on the item.
    fn checked(mut self, subject: Placeholder, relation: Relation) -> Self {
        self.checks.push(Check { subject, relation, value: self.value.clone() });
        self
    }

    fn through(self, placeholder: &Placeholder, place: usize) -> Result<Vec<Self>, Refused> {
        let (filter, relation) = (&placeholder.filters[place], self.relation);
        let is_textual = matches!(relation, Relation::BeginsWith | Relation::Contains);
        let next = match filter {
            Filter::Or(_) | Filter::Descending => self,
            Filter::Number if self.value.scalar() == Some(Scalar::N) => self,
            Filter::Time(_) if self.value.scalar() == Some(Scalar::S) => self.timed(placeholder, place)?,
            Filter::Number | Filter::Pad(_) | Filter::Time(_) | Filter::Floor(_) if is_textual => {
                return Err(OTHER_TEST.into());
            }
            Filter::Lower | Filter::Upper | Filter::Fold | Filter::Number | Filter::Pad(_) | Filter::Time(_) => {
                let value = self.applied(filter)?.ok_or(OTHER_TEST)?;
                self.with(relation, value)
            }
            Filter::Prefix(length) => self.cut(filter, *length)?,
            Filter::Floor(step) => self.floored(filter, step)?,
            Filter::Piece(separator, at) => self.piece(placeholder, place, separator, *at)?,
            Filter::Keys if relation == Relation::Contains => {
                Self { relation: Relation::Equal, is_member: true, ..self }
            }
            Filter::Keys => self,
            Filter::Split(_) | Filter::Words => return self.spread(filter),
            Filter::Prefixes(shortest, longest) => self.prefix(placeholder.before(place), *shortest, *longest)?,
        };
        Ok(vec![next])
    }

    /// Text stands for an instant, even where the attribute is a number.
    fn timed(self, placeholder: &Placeholder, place: usize) -> Result<Self, Refused> {
        let (text, relation) = (self.text()?, self.relation);
        let kept =
            if let Some(Filter::Prefix(length)) = placeholder.filters.get(place + 1) { Some(*length) } else { None };
        let instant = match relation {
            Relation::Contains => return Err(OTHER_TEST.into()),
            Relation::BeginsWith if instant::is_start(text) => return Ok(self),
            Relation::BeginsWith => None,
            // No instant is a day, so this can only mean the day that the key holds.
            Relation::Equal if kept.is_some() && instant::is_start(text) => {
                return Ok(Self { relation: Relation::BeginsWith, ..self });
            }
            Relation::Equal => instant::from_text(text),
            Relation::Less | Relation::GreaterOrEqual if let Some(length) = kept => {
                instant::from_bound(text).map(|bound| instant::shortened(&bound, length).into())
            }
            _ => instant::from_bound(text),
        };
        let instant = instant.ok_or("is compared with text that is not a time, such as 2027-01-05T18:30:00Z")?;
        Ok(self.with(relation, Value::S(instant)))
    }

    /// Where the filter keeps only the start or the floor, a bound must let in all that share it.
    fn loosened(self, value: Value) -> Self {
        let relation = match self.relation {
            Relation::Less | Relation::LessOrEqual => Relation::LessOrEqual,
            Relation::Greater | Relation::GreaterOrEqual => Relation::GreaterOrEqual,
            _ => Relation::Equal,
        };
        Self { is_loose: true, ..self.with(relation, value) }
    }

    fn cut(self, filter: &Filter, length: usize) -> Result<Self, Refused> {
        use std::cmp::Ordering::{Equal, Less};
        Ok(match (self.relation, self.text()?.chars().count().cmp(&length)) {
            (Relation::Contains, _) => return Err(OTHER_TEST.into()),
            (_, Less) | (Relation::Less | Relation::GreaterOrEqual, Equal) => self,
            (Relation::BeginsWith, Equal) => Self { relation: Relation::Equal, ..self },
            _ => {
                let start = self.applied(filter)?.ok_or(OTHER_TEST)?;
                self.loosened(start)
            }
        })
    }

    fn floored(self, filter: &Filter, step: &Number) -> Result<Self, Refused> {
        let floor = self.applied(filter)?.ok_or(OTHER_TEST)?;
        let step_below = || Number::from_exact(&(floor.as_number()?.exact()? - step.exact()?));
        Ok(match self.relation {
            Relation::GreaterOrEqual if floor == self.value => self,
            // As "at most", it can meet "at least" in one value, which a partition needs.
            Relation::Less if floor == self.value => match step_below() {
                Some(below) => self.with(Relation::LessOrEqual, below.into()),
                None => self,
            },
            _ => self.loosened(floor),
        })
    }

    fn piece(self, placeholder: &Placeholder, place: usize, separator: &str, at: i32) -> Result<Self, Refused> {
        if self.relation == Relation::Contains {
            if self.text()?.contains(separator) {
                return Err("is keyed by one piece, so give contains that piece without a separator".into());
            }
            return Ok(Self { relation: Relation::Equal, is_member: true, ..self });
        }
        let is_whole = i32::try_from(self.text()?.matches(separator).count()).is_ok_and(|ends| ends > at);
        let relation = match self.relation {
            Relation::Equal => Relation::Equal,
            Relation::BeginsWith if at >= 0 && is_whole => Relation::Equal,
            // The end of the text could be the start of a longer separator.
            Relation::BeginsWith if at >= 0 && separator.chars().count() == 1 => Relation::BeginsWith,
            _ => return Err(OTHER_TEST.into()),
        };
        let piece = self.applied(&placeholder.filters[place])?.filter(|piece| piece.size() > 0);
        let piece = piece.ok_or("is compared with text that lacks the keyed piece; give that alone with contains")?;
        let asked = self.relation;
        Ok(self.checked(placeholder.before(place), asked).with(relation, piece))
    }

    fn spread(self, filter: &Filter) -> Result<Vec<Self>, Refused> {
        if self.relation != Relation::Contains && !self.is_member {
            return Err(format!("is keyed by {}, which answers only contains", filter.name()));
        }
        self.text()?;
        let member = |text: &str| Self { is_member: true, ..self.clone().with(Relation::Equal, text.into()) };
        let members = filter.spread(&self.value).unique().take(crate::limits::PARTITIONS + 1).map(member).collect_vec();
        if members.is_empty() { Err("is searched for text that has no word or piece".into()) } else { Ok(members) }
    }

    fn prefix(self, subject: Placeholder, shortest: usize, longest: usize) -> Result<Self, Refused> {
        let length = self.text()?.chars().count();
        match self.relation {
            Relation::BeginsWith if length < shortest => return Err(format!("needs {shortest} characters or more")),
            Relation::BeginsWith | Relation::Contains => {}
            _ if self.is_member => {}
            _ => return Err("is keyed by prefixes, which answers only contains and begins_with".into()),
        }
        let start = self.applied(&Filter::Prefix(longest))?.ok_or(OTHER_TEST)?;
        let test = if length > longest { self.checked(subject, Relation::BeginsWith) } else { self };
        Ok(Self { is_member: true, ..test.with(Relation::Equal, start) })
    }
}
