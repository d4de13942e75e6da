//! Model providers and their replies.

notices! {
    pub enum ModelNotice {
    }
}
