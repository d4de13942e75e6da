//! Plans, checks and reviews.

notices! {
    pub enum PlanNotice {
    }
}
