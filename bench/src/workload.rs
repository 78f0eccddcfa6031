//! The items, the changes to them, and the entries that they should leave.

use serde_json::json;
use xgsi_core::{Item, Value};
use xgsi_tests::typed;

pub const INDEX: &str = "[index.It]\npartition = 'STATUS#{status}'\nsort = '{created_at}'\nprojection = 'all'\n";
pub const DERIVED: &str = "App.xgsi.It.1";
pub const ITEM_BYTES: usize = 500;

/// An item before and after.
pub type Change = (Option<Item>, Option<Item>);

/// An order of about this size. One under 300 bytes has fewer attributes.
pub fn order(number: usize, status: &str, total: usize, bytes: usize) -> Item {
    let mut item = typed(json!({
        "PK": {"S": format!("USER#{:07}", number / 4)},
        "SK": {"S": format!("ORDER#{number:09}")},
        "status": {"S": status},
        "created_at": {"S": format!("2024-{:02}-{:02}T09:{:02}:00Z", number % 12 + 1, number % 28 + 1, number % 60)},
        "total": {"N": total.to_string()},
    }));
    if bytes >= 300 {
        item.insert("email", format!("customer{number}@example.com"));
        item.insert("gift", Value::Bool(number.is_multiple_of(7)));
        item.insert("tags", Value::L(["garden", "tools", "sale"].map(Value::from).to_vec()));
        item.insert(
            "address",
            Value::M(Item::from_iter([("city", "Springfield"), ("region", "eu"), ("street", "12 Long Lane")])),
        );
    }
    item.insert(
        "notes",
        "Leave it by the door. ".chars().cycle().take(bytes.saturating_sub(item.size() + 5)).collect::<String>(),
    );
    item
}

pub fn insert(number: usize, bytes: usize) -> Change {
    (None, Some(order(number, "PENDING", 100, bytes)))
}

pub fn update(number: usize, bytes: usize) -> Change {
    (insert(number, bytes).1, Some(order(number, "PENDING", 250, bytes)))
}

pub fn key_move(number: usize, bytes: usize) -> Change {
    (insert(number, bytes).1, Some(order(number, "SHIPPED", 100, bytes)))
}

pub fn delete(number: usize, bytes: usize) -> Change {
    (insert(number, bytes).1, None)
}

/// 40% inserts, 30% key moves, 20% updates and 10% deletes.
pub fn mix(number: usize, bytes: usize) -> Change {
    [insert, key_move, update, insert, key_move, delete, insert, key_move, update, insert][number % 10](number, bytes)
}

/// The item's entry in [`INDEX`].
pub fn entry(item: &Item) -> Item {
    let (text, mut entry) = (|name| item.text(name).unwrap_or_default(), item.clone());
    entry.insert("xgsi_pk", format!("STATUS#{}", text("status")));
    entry.insert("xgsi_sk", ["created_at", "PK", "SK"].map(text).join("\u{1}"));
    entry
}
