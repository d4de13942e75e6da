//! A config is read as its author meant it, and what is wrong with it is said plainly.

mod channels;
mod commands;
mod effects;
mod example;
mod exec_approvals;
mod files;
mod findings;
mod models;
mod prices;
mod settings;
