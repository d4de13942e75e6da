//! Workflow runs, and agents that are other programs.

notices! {
    pub enum RunNotice {
    }
}
