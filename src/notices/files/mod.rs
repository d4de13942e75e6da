//! Why a file of an agent's workspace cannot be sent or used.

notices! {
    pub enum FileNotice {
        NotFound { path: String },
        Outside { path: String },
        NoFile { path: String },
        BeingWritten { path: String },
        EmptyFolder { path: String },
        TooLarge { path: String, megabytes: u64 },
        TooManyFiles { path: String, limit: usize },
        TooManyAtOnce { limit: usize },
        Unusable { path: String, error: String },
    }
}
