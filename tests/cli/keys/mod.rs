//! What goes into a step's key, and so what is built again.

mod golden;
mod rebuilds;
mod repeats;
