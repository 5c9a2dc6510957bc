//! Running the programs that sources rely on: the host's own, or those of a fetched image.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::memfd::{MFdFlags, memfd_create};
use tokio::io::AsyncReadExt;

use super::error::SourceError;
use crate::model::limits::{LimitExceeded, MAX_NAME_BYTES};
use crate::model::{SYSTEM_PATH, Sha256, TreeHash};
use crate::runtime::{CancelToken, Memo, ProcessGroup};
use crate::sandbox::{Helpers, Isolation, Mount, Program, Sandbox, Spec, detach};
use crate::store::Store;
use crate::store::fs;

/// What a program in an image needs of the host to reach the network.
const HOST_FILES: [&str; 2] = ["/etc/hosts", "/etc/resolv.conf"];
const CERTIFICATES: &str = "/etc/ssl/certs/ca-certificates.crt";
const CERTIFICATES_ELSEWHERE: [&str; 3] =
    ["/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"];
const TICK_INTERVAL: Duration = Duration::from_millis(20);

pub struct Tools {
    /// The user's proxy variables.
    proxies: Vec<(OsString, OsString)>,
    certificates: Option<PathBuf>,
    /// The results of `oci::tool_image`.
    pub(super) images: Memo<&'static str, TreeHash>,
    /// The root and the attributes of each image that this run has unpacked.
    pub(super) unpacked_images: Memo<Sha256, (TreeHash, TreeHash)>,
}

pub(super) struct Output {
    pub has_succeeded: bool,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Output {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }
}

/// Called while a program runs, inside `block_on`, so it must not wait. An error kills the program.
pub(super) type Tick<'a> = &'a mut dyn FnMut() -> Result<(), SourceError>;

impl Tools {
    pub fn new(proxies: Vec<(OsString, OsString)>, certificates: Option<PathBuf>) -> Self {
        Self { proxies, certificates, images: Memo::default(), unpacked_images: Memo::default() }
    }

    /// Runs a program of the host to its end.
    pub(super) fn run(
        command: &mut Command,
        input: &[u8],
        tick: Tick<'_>,
    ) -> Result<Output, SourceError> {
        let program = command.get_program().display().to_string();
        let missing = |source| SourceError::NoTool { program: program.clone(), source };
        // In memory, since a credential helper writes a password.
        let in_memory = |content: &[u8]| {
            let file = File::from(memfd_create("stream", MFdFlags::MFD_CLOEXEC)?);
            file.write_all_at(content, 0).map(|()| file)
        };
        let (stdout, stderr) = (in_memory(b"").map_err(missing)?, in_memory(b"").map_err(missing)?);
        command.env("LC_ALL", "C").stdin(in_memory(input).map_err(missing)?);
        command.stdout(stdout.try_clone().map_err(missing)?);
        detach(command.stderr(stderr.try_clone().map_err(missing)?));
        let status = CancelToken::Work.block_on(async {
            let mut group = ProcessGroup::spawn(command).map_err(missing)?;
            loop {
                let ended = tokio::time::timeout(TICK_INTERVAL, group.0.wait()).await;
                // A few git objects can expand to billions of file names.
                if stdout.metadata().is_ok_and(|it| it.len() > MAX_NAME_BYTES) {
                    return Err(LimitExceeded::Names.into());
                }
                tick()?;
                if let Ok(status) = ended {
                    return status.map_err(missing);
                }
            }
        })??;
        let read = |mut file: File| {
            let mut bytes = Vec::new();
            file.rewind()
                .and_then(|()| file.read_to_end(&mut bytes))
                .map(|_| bytes)
                .map_err(missing)
        };
        let stderr = String::from_utf8_lossy(&read(stderr)?).into_owned();
        Ok(Output { has_succeeded: status.success(), stdout: read(stdout)?, stderr })
    }

    /// Runs a program of an image. It has the network, this run's scratch folders and `readable`.
    pub(super) fn run_in(
        &self,
        store: &Store,
        image: TreeHash,
        command: &Command,
        readable: &[PathBuf],
        tick: Tick<'_>,
    ) -> Result<Output, SourceError> {
        let scratch = store.scratch()?;
        let all_scratch = scratch.path().parent().unwrap_or(scratch.path());
        let shared = HOST_FILES.iter().map(PathBuf::from).chain(readable.iter().cloned());
        let mut mounts: Vec<_> =
            shared.filter(|it| it.exists()).map(|it| Mount::read_only(&it, &it)).collect();
        let standard =
            std::iter::once(CERTIFICATES).chain(CERTIFICATES_ELSEWHERE).map(PathBuf::from);
        let certificates =
            self.certificates.iter().cloned().chain(standard).find(|it| it.is_file());
        mounts.extend(certificates.map(|file| Mount::read_only(file, CERTIFICATES)));
        mounts.push(Mount::writable(all_scratch, all_scratch));

        let redirect = ["/bin/sh", "-c", r#"exec "$@" >"$0/stdout" 2>"$0/stderr""#].map(OsStr::new);
        let words = redirect
            .into_iter()
            .chain([scratch.path().as_os_str(), command.get_program()])
            .chain(command.get_args());
        let mut env = self.proxies.clone();
        env.extend(
            [("PATH", SYSTEM_PATH), ("LC_ALL", "C")]
                .map(|(name, value)| (name.into(), value.into())),
        );
        env.extend(
            command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into()))),
        );
        let root = store.checkouts.get(image)?;
        let spec = Spec {
            root: vec![root.folder.clone().into()],
            data_layer: store.checkouts.data_layer().map(Into::into),
            isolation: Isolation::Container(Default::default()),
            mounts,
            env,
            workdir: command.get_current_dir().unwrap_or(scratch.path()).into(),
            programs: Program::from_words(&Vec::from_iter(words)).into_iter().collect(),
            is_attached: false,
            cores: Vec::new(),
        };
        let helpers = Helpers::default();
        let mut running = Sandbox::prepare(&scratch, spec)?.start(&helpers)?;
        while running.next_output()?.is_some() {
            tick()?;
        }
        let has_succeeded = running.wait()?.status == 0;
        tick().and_then(|()| collect(has_succeeded, scratch.path()))
    }
}

/// The standard output of a program of the host, read as it is written. Dropping it kills the program.
pub(super) struct Streamed(ProcessGroup);

impl Streamed {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        detach(command.stdout(Stdio::piped()).stderr(Stdio::null()));
        CancelToken::Work.block_on(async { ProcessGroup::spawn(command) })?.map(Self)
    }
}

impl Read for Streamed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(stdout) = &mut self.0.0.stdout else { return Ok(0) };
        CancelToken::Work.block_on(stdout.read(buffer))?
    }
}

fn collect(has_succeeded: bool, folder: &Path) -> Result<Output, SourceError> {
    let read = |name| fs::read_if_present(&folder.join(name)).map(Option::unwrap_or_default);
    let stderr = String::from_utf8_lossy(&read("stderr")?).into_owned();
    Ok(Output { has_succeeded, stdout: read("stdout")?, stderr })
}

/// A program's error output as a message shows it.
pub(super) fn indented<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    const MAX_LINES: usize = 20;
    let lines = lines.filter(|line| !line.is_empty()).take(MAX_LINES);
    lines.map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
}
