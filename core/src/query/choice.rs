//! Which rule a condition is about, and what it takes to keep other rules' entries out of the answer.

use itertools::Itertools;

use super::{
    Query, QueryError,
    advice::with_advice,
    bind::{Keys, bind, names},
    invalid,
};
use crate::{
    Index,
    definition::{Definition, Demand, KeyNames, Path, Rule, alternatives},
    printable,
};

/// The keys that answer a condition.
#[derive(Default)]
pub(super) struct Choice {
    /// One for each alternative.
    pub keys: Vec<Keys>,
    /// If there are any, an entry counts only if one of these gives it.
    pub owners: Vec<Rule>,
    /// Whether an item may have matching entries at several sort keys, of which only the first counts.
    pub keeps_first: bool,
    /// Whether entries lack an attribute that the owners or the checks read.
    pub needs_base: bool,
}

fn bind_all(rule: &Rule, alternatives: &[Vec<Demand>], alone: bool) -> Result<Vec<Keys>, String> {
    alternatives.iter().map(|demands| bind(rule, demands, alone)).collect()
}

pub(super) fn choose(index: &Index, query: &Query, text: &str) -> Result<Choice, QueryError> {
    let definition = &index.definition;
    let refuse = |problem: &str| QueryError::Invalid(with_advice(problem, definition));
    let condition = query.bindings.key_condition(text);
    let condition =
        condition.or_else(|error| invalid(format!("invalid condition, at byte {}: {error}", error.offset)))?;
    let alternatives = alternatives(&condition).map_err(refuse)?;
    let demands = || alternatives.iter().flatten();

    let finished = KeyNames::of(definition);
    let is_finished = |demand: &Demand| demand.path.is_top_level() && finished.all().contains(demand.path.attribute());
    let mut refused = Vec::new();
    if query.entity.is_none() && demands().all(is_finished) {
        match bind_all(&finished.rule(definition), &alternatives, false) {
            Ok(keys) if keys.len() == 1 || !definition.rules.iter().any(Rule::has_multi_valued_sort) => {
                return Ok(Choice { keys, ..Choice::default() });
            }
            Ok(keys) => return Ok(checked(index, &(0..definition.rules.len()).collect_vec(), keys, false)),
            Err(why) => refused.push((demands().count(), why)),
        }
    }

    let mut bound = Vec::new();
    for at in rules_of(definition, query.entity.as_deref())? {
        let rule = &definition.rules[at];
        match bind_all(rule, &alternatives, false) {
            Ok(keys) => bound.push((at, keys)),
            Err(why) => {
                refused.push((demands().filter(|it| rule.placeholders().any(|own| names(own, it))).count(), why))
            }
        }
    }
    let is_keyed = |demand: &Demand| {
        is_finished(demand) || definition.rules.iter().flat_map(Rule::placeholders).any(|own| names(own, demand))
    };
    let (chosen, mut keys): (Vec<usize>, Vec<Vec<Keys>>) = bound.into_iter().unzip();
    match chosen[..] {
        [] if query.entity.is_none()
            && refused.iter().all(|(known, _)| *known < demands().count())
            && demands().all(is_keyed) =>
        {
            return Err(refuse(
                "no one key has all of these attributes; ask each entity apart, and leave finished keys unmixed",
            ));
        }
        // The rule that knows the most of the attributes is the one that was meant.
        [] => return Err(refuse(&refused.into_iter().max_by_key(|(known, _)| *known).unwrap_or_default().1)),
        [only] => keys[0] = bind_all(&definition.rules[only], &alternatives, true).map_err(|why| refuse(&why))?,
        _ if keys.iter().all_equal() => {}
        _ => {
            let entities = chosen.iter().filter_map(|at| definition.rules[*at].name.as_deref()).join(", ");
            return invalid(format!(
                "several entities give this condition different keys: {}; choose one with --entity, or give its finished key",
                printable(&entities)
            ));
        }
    }
    Ok(checked(index, &chosen, keys.swap_remove(0), query.entity.is_some()))
}

/// The places of the rules that a query may be about.
fn rules_of(definition: &Definition, entity: Option<&str>) -> Result<Vec<usize>, QueryError> {
    let rules = &definition.rules;
    let places = rules.iter().positions(|rule| entity.is_none() || rule.name.as_deref() == entity).collect_vec();
    let (known, asked) = (rules.iter().filter_map(|rule| rule.name.as_deref()), entity.unwrap_or_default());
    match (places.is_empty(), rules[0].name.is_some()) {
        (false, _) => Ok(places),
        (true, false) => invalid("this index has one rule, and no entities to choose from"),
        (true, true) => {
            invalid(printable(&format!("this index has no entity {asked}; it has {}", { known }.join(", "))))
        }
    }
}

/// Whether a rule that was not chosen could have entries among those that the keys cover.
fn has_rival(definition: &Definition, chosen: &[usize], keys: &[Keys]) -> bool {
    let stem = |at: usize| definition.rules[at].sort.first().map_or("", |part| part.constant_start());
    let sorts_apart = |rival: usize| match chosen {
        [only] => !stem(*only).starts_with(stem(rival)) && !stem(rival).starts_with(stem(*only)),
        _ => false,
    };
    let shares_partition = |rule: &Rule| keys.iter().flat_map(|keys| &keys.partitions).any(|it| rule.could_give(it));
    definition
        .rules
        .iter()
        .enumerate()
        .any(|(at, rule)| !chosen.contains(&at) && !sorts_apart(at) && shares_partition(rule))
}

fn checked(index: &Index, chosen: &[usize], keys: Vec<Keys>, is_named: bool) -> Choice {
    let rules = || chosen.iter().map(|at| &index.definition.rules[*at]);
    let keeps_first = keys.len() > 1 && rules().any(Rule::has_multi_valued_sort);
    let mut owners = Vec::new();
    if keeps_first || has_rival(&index.definition, chosen, &keys) {
        owners.extend(rules().cloned());
    }
    // A rival's entry that has the asked values meets the condition too, and entries seldom hold what `when` reads.
    if !is_named && !keeps_first {
        owners.iter_mut().for_each(|owner| owner.when = None);
    }
    let checked = keys.iter().flat_map(|keys| &keys.checks).flat_map(|check| check.subject.paths());
    let keyed = owners.iter().flat_map(Rule::placeholders).flat_map(|placeholder| placeholder.paths());
    let tested = owners.iter().flat_map(|owner| &owner.when).flat_map(|when| when.paths());
    let is_held = |path: &Path| chosen.iter().all(|at| index.projects(path.attribute(), 1 << at));
    let needs_base = !checked.chain(keyed).chain(tested).all(is_held);
    Choice { keys, owners, keeps_first, needs_base }
}
