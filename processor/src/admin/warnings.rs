//! Finds what is valid in a definition and yet looks like a mistake, beside some items. Nothing here does I/O.

use std::collections::BTreeSet;

use itertools::Itertools;
use xgsi_core::{
    Item, closest,
    definition::{Definition, NoKey, Projection, Rule},
};

/// Why a rule takes none of the items: the reason of those that came closest.
fn why_none(rule: &Rule, items: &[Item], names: &BTreeSet<&str>) -> Option<String> {
    let reasons: Vec<NoKey> = items.iter().flat_map(|item| rule.keys(item)).map(Result::err).collect::<Option<_>>()?;
    let rank = |reason: &&NoKey| match reason {
        NoKey::Unmatched(clause) => rule.when.as_ref().and_then(|when| when.source().find(clause)).unwrap_or(0),
        NoKey::Absent(_) => usize::MAX - 2,
        NoKey::FilteredOut(_) => usize::MAX - 1,
        NoKey::Violation(_) => usize::MAX,
    };
    let reason = reasons.iter().max_by_key(rank)?;
    let near = if let NoKey::Absent(path) = reason { suggestion(path.attribute(), names) } else { String::new() };
    Some(format!(
        "{} gives no entry: {reason}{near}",
        rule.name.as_ref().map_or("the rule".into(), |name| format!("rule {name}"))
    ))
}

fn suggestion(name: &str, names: &BTreeSet<&str>) -> String {
    closest(name, names.iter().copied())
        .filter(|near| *near != name)
        .map(|near| format!("; did you mean `{near}`?"))
        .unwrap_or_default()
}

pub fn warnings(definition: &Definition, items: &[Item]) -> Vec<String> {
    let names: BTreeSet<&str> = items.iter().flat_map(Item::iter).map(|(name, _)| name).collect();
    let mut warnings = definition.rules.iter().filter_map(|rule| why_none(rule, items, &names)).collect_vec();
    let tested =
        definition.rules.iter().flat_map(|rule| &rule.when).flat_map(|when| when.paths()).map(|it| it.attribute());
    let summed = definition.totals.iter().flat_map(|totals| &totals.sum).map(|path| path.attribute());
    for name in tested.chain(summed).unique().filter(|name| !items.is_empty() && !names.contains(name)) {
        warnings.push(format!("no sampled item has the attribute `{name}`{}", suggestion(name, &names)));
    }
    let constants =
        definition.rules.iter().flat_map(Rule::parts).map(|part| part.source()).filter(|text| names.contains(text));
    warnings.extend(constants.map(|name| format!("`{name}` is constant text; for the attribute, write {{{name}}}")));
    if let (Projection::Include(projected), false) = (&definition.projection, items.is_empty()) {
        for name in projected.iter().filter(|name| !names.contains(name.as_str())) {
            warnings.push(format!(
                "no sampled item has a top-level attribute `{name}` to project{}",
                suggestion(name, &names)
            ));
        }
    }
    warnings
}
