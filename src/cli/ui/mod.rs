//! Everything that rdrv prints.

mod errors;
mod frontend;
mod interrupt;
mod progress;
mod relay;
mod terminal;
mod text;

pub use errors::describe;
pub use frontend::Ui;
pub use text::{duration, sanitize};
