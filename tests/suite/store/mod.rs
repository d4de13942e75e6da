//! Stored data.

pub mod files;
mod old_stores;
mod storage;
mod upkeep;
