//! MCP servers.

notices! {
    pub enum McpNotice {
    }
}
