//! The IAM policies in `infra/iam`, and what each grants.

use serde_json::Value;

/// One action on one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Access {
    pub action: String,
    pub resource: String,
    /// A partition key, where the policy or the request names one.
    pub leading_key: Option<String>,
}

/// A policy with its placeholders filled in for the emulators' account.
pub fn load(name: &str, values: &[(&str, &str)]) -> Value {
    let text = std::fs::read_to_string(format!("{}/../infra/iam/{name}.json", env!("CARGO_MANIFEST_DIR")))
        .expect("the policy");
    let account = [("partition", "aws"), ("region", "us-east-1"), ("account", "000000000000")];
    let fill = |text: String, (name, value): &(&str, &str)| text.replace(&format!("${{{name}}}"), value);
    serde_json::from_str(&values.iter().chain(&account).fold(text, fill)).expect("JSON")
}

fn texts(value: &Value) -> Vec<Option<String>> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .map(|it| it.as_str().map(str::to_owned))
        .collect()
}

/// All that a policy grants to xgsi itself. Statements named `ForAws…` are for calls that AWS makes.
pub fn grants(policy: &Value) -> Vec<Access> {
    let statements = policy["Statement"].as_array().expect("statements").iter();
    let own = statements.filter(|statement| !statement["Sid"].as_str().expect("a name").starts_with("ForAws"));
    let expand = |it: &Value| {
        let keys = texts(&it["Condition"]["ForAllValues:StringLike"]["dynamodb:LeadingKeys"]);
        let all = itertools::iproduct!(texts(&it["Action"]), texts(&it["Resource"]), keys);
        all.filter_map(|(action, resource, leading_key)| {
            Some(Access { action: action?, resource: resource?, leading_key })
        })
    };
    own.flat_map(expand).collect()
}

impl Access {
    /// Whether this grant allows the other access.
    pub fn covers(&self, other: &Self) -> bool {
        let matches = |pattern: &str, text: &str| {
            pattern.strip_suffix('*').map_or(pattern == text, |start| text.starts_with(start))
        };
        let key_matches = |pattern: &String| other.leading_key.as_ref().is_some_and(|key| matches(pattern, key));
        self.action == other.action
            && matches(&self.resource, &other.resource)
            && self.leading_key.as_ref().is_none_or(key_matches)
    }
}
