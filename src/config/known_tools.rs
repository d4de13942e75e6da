//! The names of the built-in tools, for the rules in a config. Each tool registers its own.

pub struct KnownTool {
    pub name: &'static str,
    /// OpenClaw's groups that it belongs to, without `group:`.
    pub groups: &'static [&'static str],
}

inventory::collect!(KnownTool);

impl KnownTool {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        inventory::iter::<Self>()
    }
}
