//! rdrv: a hermetic, content-addressed builder for AMD's ROCm stack.
//!
//! `docs/architecture.md` says what each module is for, and which may use which.

mod app;
mod bundle;
mod cache;
mod checkout;
mod cli;
mod cluster;
mod gpu;
mod image;
mod import;
mod inspect;
mod model;
mod net;
mod realise;
mod recipe;
mod runtime;
mod sandbox;
mod source;
mod store;

/// Evaluating recipes is mostly small allocations, which the C library is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
