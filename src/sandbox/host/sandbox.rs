//! Preparing and starting one sandbox.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use super::pool::{Helper, Helpers};
use super::running::Running;
use crate::sandbox::error::SandboxError;
use crate::sandbox::probe::prepare_root;
use crate::sandbox::signals::Forwarder;
use crate::sandbox::spec::{ExitReport, Isolation, Mount, Request, Spec};
use crate::store::fs::At;
use crate::store::{Scratch, Store, fs};

/// A sandbox whose folders are ready.
pub struct Sandbox(Request);

impl Sandbox {
    /// `scratch` has to outlive the sandbox.
    pub fn prepare(scratch: &Scratch, spec: Spec) -> Result<Self, SandboxError> {
        let overlays = spec.mounts.iter().filter(|it| matches!(it, Mount::Overlay { .. })).count();
        for number in 0..=overlays {
            for part in ["upper", "work"] {
                fs::create_folder(&scratch.join(format!("{number}.{part}")), 0o755)?;
            }
        }
        Ok(Self(Request { folder: scratch.path().into(), spec, is_probe: false }))
    }

    /// An overlay's upper folder, which holds what the commands change. The root is overlay 0.
    pub fn changes(&self, overlay: usize) -> PathBuf {
        Path::new(&self.0.folder).join(format!("{overlay}.upper"))
    }

    /// Starts the programs with no input, and with their output going to the caller.
    pub fn start<'a>(&self, helpers: &'a Helpers) -> Result<Running<'a>, SandboxError> {
        Running::start(&self.0, helpers).map_err(SandboxError::Helper)
    }

    /// Runs the programs on the user's own input and output, and forwards signals to them.
    pub fn run_attached(&self) -> Result<ExitReport, SandboxError> {
        let run = || {
            let mut signals = Forwarder::new()?;
            let mut helper = Helper::start(&self.0.spec)?;
            helper
                .send(&self.0, [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()])?;
            helper.close_input()?;
            signals.until(helper.pid(), || helper.process.try_wait()).map(|_| helper)
        };
        Ok(run().map_err(SandboxError::Helper)?.reply()?.report?)
    }
}

/// Sets up a build's sandbox on a tiny root, and renames and deletes files in it.
pub fn probe(store: &Store) -> Result<(), SandboxError> {
    let (root, scratch) = (store.scratch()?, store.scratch()?);
    prepare_root(root.path()).at("write in", root.path())?;
    let spec = Spec {
        root: vec![root.path().into()],
        data_layer: store.checkouts.data_layer().map(Into::into),
        isolation: Isolation::Build,
        mounts: Vec::new(),
        env: Vec::new(),
        workdir: "/".into(),
        programs: Vec::new(),
        is_attached: false,
        cores: Vec::new(),
    };
    let Sandbox(request) = Sandbox::prepare(&scratch, spec)?;
    Sandbox(Request { is_probe: true, ..request }).start(&Helpers::default())?.wait().map(drop)
}
