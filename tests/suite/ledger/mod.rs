//! Tasks, requests and what they wait for.

mod budgets;
mod clock;
pub mod delegation;
mod directing;
mod fair_shares;
mod outages;
mod reaping;
mod recovery;
mod simulation;
