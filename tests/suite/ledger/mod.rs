//! Tasks, requests and what they wait for.

mod briefings;
mod budgets;
mod checked_results;
mod clock;
pub mod delegation;
mod directing;
mod fair_shares;
mod outages;
mod plans;
mod reaping;
mod recovery;
mod session_kinds;
mod simulation;
