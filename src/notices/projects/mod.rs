//! Repositories and their work trees.

notices! {
    pub enum ProjectNotice {
    }
}
