//! From demands that must all hold to the keys that one rule gives the items that meet them.
//!
//! A rule is bound only if those keys, with their checks, answer every demand exactly.

use compact_str::{CompactString, format_compact};
use itertools::Itertools;

use super::narrow::{Check, Narrowed, narrow};
use crate::{
    Value,
    definition::{Demand, Filter, Piece, Placeholder, Relation, Rule, Template, join},
};

/// The entries of one alternative of a condition.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Keys {
    /// An item must be under every one of these. With none, no item can meet the demands.
    pub partitions: Vec<Vec<Value>>,
    /// The leading parts of the sort key.
    pub equal: Vec<Value>,
    /// Tests of the part after those.
    pub tests: Vec<(Relation, Value)>,
    pub checks: Vec<Check>,
}

/// What is known of a placeholder, or of a whole part.
enum Known {
    /// It has each of these values.
    Equal(Vec<Value>),
    /// It passes these tests, if any.
    Within(Vec<(Relation, Value)>),
}

struct Binder<'a> {
    demands: &'a [Demand<'a>],
    /// For each demand, why it is not answered so far.
    unanswered: Vec<Option<String>>,
    checks: Vec<Check>,
    is_impossible: bool,
    /// How many placeholders were asked for several values.
    intersected: usize,
}

/// With `alone`, no other rule's entries are wanted, so the constant text that the sort key goes on with is bound too.
pub(super) fn bind(rule: &Rule, demands: &[Demand], alone: bool) -> Result<Keys, String> {
    let unanswered =
        vec![Some("is not a key attribute, or follows one that is not tested with =".to_owned()); demands.len()];
    let mut binder = Binder { demands, unanswered, checks: Vec::new(), is_impossible: false, intersected: 0 };
    let mut keys = Keys { partitions: vec![Vec::new()], ..Keys::default() };
    for part in &rule.partition {
        let values = binder.whole(part)?;
        let longer = keys.partitions.iter().cartesian_product(values);
        keys.partitions = longer.map(|(start, value)| [&start[..], &[value]].concat()).collect();
    }
    let is_asked = |part: &Template| part.placeholders().any(|it| demands.iter().any(|demand| names(it, demand)));
    let asked = rule.sort.iter().rposition(is_asked).map_or(0, |last| last + 1);
    for part in &rule.sort[..if alone { rule.sort.len() } else { asked }] {
        match binder.part(part)? {
            Known::Equal(values) => keys.equal.extend(values),
            Known::Within(tests) => {
                keys.tests = tests;
                break;
            }
        }
    }
    if binder.intersected > usize::from(!rule.has_multi_valued_sort()) {
        return Err("several values can be asked for together only in one part of the partition key, \
            and only where an item has one sort key"
            .into());
    }
    if let Some((demand, why)) = demands.iter().zip(binder.unanswered).find_map(|(it, why)| Some((it, why?))) {
        return Err(format!("{} {why}", demand.path));
    }
    Ok(if binder.is_impossible { Keys::default() } else { Keys { checks: binder.checks, ..keys } })
}

pub(super) fn names(placeholder: &Placeholder, demand: &Demand) -> bool {
    placeholder.path.names_same_as(demand.path)
}

impl Binder<'_> {
    /// The values of a partition part.
    fn whole(&mut self, part: &Template) -> Result<Vec<Value>, String> {
        for placeholder in part.placeholders() {
            let tests = self.demands.iter().filter(|demand| names(placeholder, demand));
            let tests: Vec<_> = tests.map(|demand| narrow(placeholder, demand)).collect();
            if equal_values(&tests.iter().flatten().flatten().collect_vec()).is_empty() {
                let refused = tests.into_iter().find_map(Result::err);
                let why = refused.map_or_else(
                    || format!("the key condition must test {}", super::advice::form(placeholder)),
                    |why| format!("{} {why}", placeholder.path),
                );
                return Err(why);
            }
        }
        match self.part(part)? {
            Known::Equal(values) => Ok(values),
            Known::Within(_) => unreachable!("every placeholder has a value"),
        }
    }

    fn part(&mut self, part: &Template) -> Result<Known, String> {
        match part.lone() {
            Some(placeholder) => Ok(self.placeholder(placeholder)),
            None => self.joined(part),
        }
    }

    fn placeholder(&mut self, placeholder: &Placeholder) -> Known {
        let mut tests = Vec::new();
        for (demand, unanswered) in self.demands.iter().zip(&mut self.unanswered).filter(|it| names(placeholder, it.0))
        {
            let narrowed = narrow(placeholder, demand);
            let why = match &narrowed {
                Ok(tests) if tests.iter().any(|test| test.is_loose) => {
                    Some("is keyed only by its start or its floor, which cannot answer this exactly".to_owned())
                }
                other => other.as_ref().err().cloned(),
            };
            *unanswered = unanswered.take().and(why);
            tests.extend(narrowed.into_iter().flatten());
        }
        let mut values = equal_values(&tests.iter().collect_vec());
        for check in tests.iter_mut().flat_map(|test| test.checks.drain(..)) {
            if !self.checks.contains(&check) {
                self.checks.push(check);
            }
        }
        if values.is_empty() {
            return Known::Within(tests.into_iter().map(|test| (test.relation, test.value)).collect());
        }
        if !placeholder.is_multi_valued() {
            self.is_impossible |= values.len() > 1;
            values.truncate(1);
        }
        let passes = |value: &Value| {
            tests.iter().all(|it| it.relation == Relation::Equal || it.relation.holds(value, &it.value))
        };
        self.is_impossible |= !values.iter().all(passes);
        self.intersected += usize::from(values.len() > 1);
        Known::Equal(values)
    }

    /// A part that joins placeholders and text. Other values may join to the same text, and the checks rule those out.
    fn joined(&mut self, part: &Template) -> Result<Known, String> {
        let (mut texts, mut checks) = (vec![CompactString::default()], Vec::new());
        for (at, piece) in part.pieces.iter().enumerate() {
            let placeholder = match piece {
                Piece::Placeholder(placeholder) => placeholder,
                Piece::Literal(literal) => {
                    texts.iter_mut().for_each(|text| text.push_str(literal));
                    continue;
                }
            };
            let check =
                |relation, value: &Value| Check { subject: placeholder.clone(), relation, value: value.clone() };
            match self.placeholder(placeholder) {
                Known::Equal(_) if self.intersected > 1 => break,
                Known::Equal(values) => {
                    checks.extend(values.iter().map(|value| check(Relation::Equal, value)));
                    let longer = texts.iter().cartesian_product(&values).map(|(text, value)| {
                        let mut text = text.clone();
                        join(&mut text, value).map(|()| text).ok_or("a number is not one that DynamoDB can hold")
                    });
                    texts = longer.try_collect()?;
                }
                Known::Within(tests) => {
                    let next = part.pieces.get(at + 1);
                    if next.is_some() || !checks.is_empty() {
                        self.checks.extend(checks.into_iter().chain(tests.iter().map(|(it, value)| check(*it, value))));
                    }
                    return within(&texts[0], placeholder, tests, next).map(Known::Within);
                }
            }
        }
        if could_part_otherwise(part, &checks) {
            self.checks.extend(checks);
        }
        Ok(Known::Equal(texts.into_iter().map(Value::S).collect()))
    }
}

/// The values that the tests name with `=`, or with bounds that meet.
fn equal_values(tests: &[&Narrowed]) -> Vec<Value> {
    let with = |relation| tests.iter().filter(move |test| test.relation == relation).map(|test| &test.value);
    let met = with(Relation::GreaterOrEqual).filter(|low| with(Relation::LessOrEqual).contains(low));
    let mut values: Vec<Value> = Vec::new();
    for value in with(Relation::Equal).chain(met) {
        if !values.contains(value) {
            values.push(value.clone());
        }
    }
    values
}

/// Whether other values than those in `bound` could be joined to the same text.
fn could_part_otherwise(part: &Template, bound: &[Check]) -> bool {
    let is_placeholder = |piece: &Piece| matches!(piece, Piece::Placeholder(_));
    let in_a_value = |mark: char| {
        bound.iter().any(|check| check.value.as_str().map_or("-.0123456789".contains(mark), |text| text.contains(mark)))
    };
    let last = part.pieces.iter().rposition(is_placeholder).unwrap_or(0);
    part.pieces[..=last].array_windows().any(|pair| match pair {
        [Piece::Placeholder(_), Piece::Literal(separator)] => separator.starts_with(in_a_value),
        [Piece::Placeholder(_), Piece::Placeholder(_)] => true,
        _ => false,
    })
}

/// Tests of a joined part that starts with `stem`, goes on with the placeholder and then with `next`.
fn within(
    stem: &str,
    placeholder: &Placeholder,
    tests: Vec<(Relation, Value)>,
    next: Option<&Piece>,
) -> Result<Vec<(Relation, Value)>, String> {
    let has_one_width = matches!(placeholder.filters.last(), Some(Filter::Time(_) | Filter::Pad(_)));
    let mut joined = Vec::from_iter((!stem.is_empty()).then(|| (Relation::BeginsWith, stem.into())));
    for (relation, value) in tests {
        let text = value.as_str().unwrap_or_default();
        // Text sorts as its start does only where what follows that sorts first.
        let keeps_order = |next: &Piece| match next {
            Piece::Literal(separator) => separator.starts_with(|mark| text.chars().all(|it| it > mark)),
            Piece::Placeholder(_) => false,
        };
        let (relation, end) = match (relation, next) {
            (Relation::BeginsWith, _) | (_, None) => (relation, ""),
            (_, Some(next)) if !has_one_width && !keeps_order(next) => {
                return Err(format!(
                    "{} is joined with text that upsets this range; make it a part of its own",
                    placeholder.path
                ));
            }
            (Relation::Greater | Relation::GreaterOrEqual, _) => (Relation::GreaterOrEqual, ""),
            (Relation::Less, _) => (Relation::Less, ""),
            _ => (Relation::LessOrEqual, "\u{10ffff}\u{10ffff}"),
        };
        joined.push((relation, Value::S(format_compact!("{stem}{text}{end}"))));
    }
    Ok(joined)
}
