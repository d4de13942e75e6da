//! The built-in tools. A tool's file registers itself, so `mod.rs` only names the file.

use std::sync::{Arc, LazyLock};

use super::Tool;

pub(super) struct BuiltIn {
    /// Models are told of the tools in this order.
    pub order: u16,
    pub make: fn() -> Arc<dyn Tool>,
}

inventory::collect!(BuiltIn);

/// Offers a tool to models, and makes its name and groups known to the rules in a config.
macro_rules! register {
    ($tool:expr, $name:literal, order: $order:literal, groups: $groups:expr) => {
        inventory::submit!($crate::config::KnownTool {
            name: $name,
            groups: &$groups
        });
        inventory::submit!($crate::tools::registry::BuiltIn {
            order: $order,
            make: || std::sync::Arc::new($tool)
        });
    };
}
pub(super) use register;

pub(super) static BUILT_IN: LazyLock<Vec<Arc<dyn Tool>>> = LazyLock::new(|| {
    let mut all: Vec<_> = inventory::iter::<BuiltIn>().collect();
    all.sort_by_key(|tool| tool.order);
    all.into_iter().map(|tool| (tool.make)()).collect()
});
