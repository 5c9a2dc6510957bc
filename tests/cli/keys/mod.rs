//! What goes into a step's key, and so what is built again.

mod fields;
mod golden;
mod rebuilds;
mod repeats;
