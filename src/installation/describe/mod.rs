//! Hazards and refusals in the user's words. Each is worded once, for the plan and for the apply.

mod drain;
mod hazards;
mod lists;
mod prerequisite;
mod refusals;
