//! Every test, in one binary. Folders follow the code map, and tests are named after the behaviour that they show.

mod adapters;
mod cli;
mod config;
mod documents;
mod gateway;
mod ledger;
mod notices;
mod parsers;
mod policy;
mod project;
mod recall;
mod routing;
mod runtime;
mod sandbox;
mod store;
mod support;
mod turn;
mod workflows;
mod workspace;
