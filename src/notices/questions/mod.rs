//! Questions and approvals.

notices! {
    pub enum QuestionNotice {
    }
}
