//! Spreading a build over jobs, on Slurm and GitHub Actions.

mod jobs;
mod slurm;
mod workflows;
