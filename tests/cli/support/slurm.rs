//! A real Slurm with two nodes on this host.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::Project;
use super::servers::free_port;

pub struct Cluster(Child);

impl Cluster {
    pub fn for_project(project: &mut Project) -> Self {
        Self::start(project, 3)
    }

    /// With a second cluster, `far`, which `-M` reaches.
    pub fn with_another(project: &mut Project) -> Self {
        Self::start(project, 7)
    }

    fn start(project: &mut Project, ports: usize) -> Self {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slurm-cluster"));
        script.arg(project.outside.join("slurm")).args((0..ports).map(|_| free_port().to_string()));
        let mut script = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let config = BufReader::new(script.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        project.set_env("SLURM_CONF", config);
        Self(script)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.0.wait();
    }
}
