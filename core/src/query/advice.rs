//! Says which conditions an index can answer, for a refusal to end with.

use itertools::Itertools;

use crate::{
    definition::{Definition, Filter, KeyNames, Placeholder, Rule, Template},
    printable,
};

/// The test that gives a placeholder one value.
pub(super) fn form(placeholder: &Placeholder) -> String {
    let path = &placeholder.path;
    let is_piece = |filter: &Filter| matches!(filter, Filter::Piece(..));
    if placeholder.is_multi_valued() || placeholder.filters.iter().any(is_piece) {
        return format!("{} with contains", path.to_string().trim_end_matches("[]"));
    }
    let lossy = placeholder.filters.iter().find_map(|filter| match filter {
        Filter::Prefix(length) => Some(format!("{path} with begins_with and {length} characters")),
        Filter::Floor(step) => Some(format!("{path} with >= and <, one step of {} apart", step.as_str())),
        _ => None,
    });
    lossy.unwrap_or_else(|| format!("{path} with ="))
}

fn tests_of(rule: &Rule) -> String {
    let partition = rule.partition.iter().flat_map(Template::placeholders).map(form).unique().join(" and ");
    let sort = rule.sort.iter().flat_map(Template::placeholders).map(|it| it.path.to_string()).unique().join(", then ");
    let tests = match (partition.is_empty(), sort.is_empty()) {
        (true, true) => "no attribute".to_owned(),
        (true, false) => sort,
        (false, true) => partition,
        (false, false) => format!("{partition}, then {sort}"),
    };
    rule.name.iter().fold(tests, |tests, name| format!("{tests} ({name})"))
}

pub(super) fn with_advice(problem: &str, definition: &Definition) -> String {
    let (names, tests) = (KeyNames::of(definition), definition.rules.iter().map(tests_of).join("; or "));
    let (partition, sort) = (names.partition.join(", "), names.sort.join(", "));
    let advice = format!(
        "{problem}. This index can test {tests}. Its finished partition key is [{partition}] and its sort key is [{sort}]"
    );
    printable(&advice)
}
