//! The command line itself, and the commands that no other folder covers.

mod basics;
mod cancellation;
mod check;
mod develop;
mod installing;
mod looking;
mod machines;
mod manual;
mod patch_loop;
mod terminal;
