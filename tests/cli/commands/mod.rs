//! The command line itself, and the commands that no other folder covers.

mod basics;
mod cancellation;
mod installing;
mod machines;
mod manual;
mod patch_loop;
mod terminal;
