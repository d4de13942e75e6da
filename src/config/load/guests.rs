//! `tools.guests` and `budgets.guest`.

use super::{settings, tool_names};
use crate::config::{Guests, source::Field};

const DAILY_CALLS: u64 = 300;
const MESSAGES_PER_MINUTE: u32 = 20;

pub fn read(root: Field<'_>) -> Guests {
    let (budgets, allow) = (root.at("budgets.guest"), root.at("tools.guests.allow"));
    let mut daily = settings::budget(budgets.get("daily"), root.absent());
    daily.model_calls.get_or_insert(DAILY_CALLS);
    // It names agents and skills too, so a name that is no tool's need not be a slip.
    let names: Vec<String> = allow.items().filter_map(|item| item.text()).collect();
    Guests {
        allow: tool_names::allowing(
            "tools.guests.allow".into(),
            tool_names::expand(names.iter().map(String::as_str)),
        ),
        daily,
        messages_per_minute: budgets.get("messagesPerMinute").count(1).unwrap_or(MESSAGES_PER_MINUTE),
    }
}
