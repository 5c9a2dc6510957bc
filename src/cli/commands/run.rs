use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::app::{Failure, Workspace, host};
use crate::cli::ui::Ui;
use crate::model::{Action, ImageConfig};
use crate::realise::Container;
use crate::sandbox::Mount;

/// Passed on unasked: they describe the terminal, the way out to the network, and the GPUs that a
/// cluster has granted.
const INHERITED: [&str; 10] = [
    "TERM",
    "COLORTERM",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// An image, or any target that is a root file system
    target: String,
    /// Mount a file or folder of the host; may be repeated
    #[arg(long, short, value_name = "HOST[:INSIDE[:ro]]")]
    volume: Vec<OsString>,
    /// Set a variable, or pass on the host's; may be repeated
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Where the program starts [default: the image's folder, or else the working folder]
    #[arg(long, short, value_name = "DIR")]
    workdir: Option<PathBuf>,
    /// Who the program runs as [default: the image's user]
    #[arg(long, short, value_name = "USER[:GROUP]")]
    user: Option<String>,
    /// The program that gets the command as its arguments; "" for none [default: the image's entrypoint]
    #[arg(long, value_name = "PROGRAM")]
    entrypoint: Option<OsString>,
    /// The program and its arguments, or the entrypoint's arguments [default: the image's command]
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(workspace: &Workspace<'_>, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let working_folder = host::working_folder()?;
    let volumes = arguments
        .volume
        .iter()
        .map(|text| volume(text, &working_folder))
        .collect::<Result<_, _>>()?;
    let names =
        INHERITED.iter().map(OsStr::new).chain(arguments.env.iter().map(OsString::as_os_str));
    let users_env: Vec<_> =
        names.filter_map(|text| variable(text).transpose()).collect::<Result<_, _>>()?;

    workspace.with_work(std::slice::from_ref(&arguments.target), |work| {
        let (_, step) = work.only_target()?;
        let (root, mut config) = match &work.context.graph[step].action {
            Action::Image(image) => (image.rootfs, work.configuration(image)?),
            _ => {
                (step, ImageConfig { cmd: Some(vec!["/bin/sh".to_owned()]), ..Default::default() })
            }
        };
        config.user = arguments.user.clone().or(config.user);
        let command = arguments.command_line(&config);
        if command.is_empty() {
            return Err(Failure::bad_input("the image has no command of its own")
                .hint("name a program after the target"));
        }
        let container = Container {
            root: work.make_one(root)?,
            command,
            config,
            env: users_env,
            volumes,
            // A project that is named by address is not trusted with the user's files.
            working_folder: work.address.is_none().then(|| working_folder.clone()),
            workdir: arguments.workdir.clone(),
            miopen_cache: host::cache_folder()?.join("miopen"),
        };
        ui.hand_over();
        Failure::unless_zero(container.run(work.store())?)
    })
}

impl Arguments {
    /// As with Docker, another entrypoint does not get the image's command.
    fn command_line(&self, config: &ImageConfig) -> Vec<OsString> {
        let words =
            |list: &Option<Vec<String>>| Vec::from_iter(list.iter().flatten().map(OsString::from));
        let (entrypoint, default) = match &self.entrypoint {
            Some(program) => {
                (Vec::from_iter((!program.is_empty()).then(|| program.clone())), vec![])
            }
            None => (words(&config.entrypoint), words(&config.cmd)),
        };
        [entrypoint, if self.command.is_empty() { default } else { self.command.clone() }].concat()
    }
}

fn volume(text: &OsStr, working_folder: &Path) -> Result<Mount, Failure> {
    let wrong = |problem: &str| {
        Failure::bad_input(format!("cannot mount `{}`: {problem}", text.display()))
            .hint("write `-v HOST:/inside`, and add `:ro` for read-only")
    };
    let mut parts: Vec<_> =
        text.as_bytes().split(|&byte| byte == b':').map(OsStr::from_bytes).collect();
    let has_mode = parts.len() > 1;
    let mode = parts.pop_if(|last| has_mode && (*last == "ro" || *last == "rw"));
    let (source, target) = match parts[..] {
        [source] if !source.is_empty() => (source, working_folder.join(source)),
        [source, target]
            if !source.is_empty()
                && Path::new(target).is_absolute()
                && Path::new(target).parent().is_some() =>
        {
            (source, target.into())
        }
        _ => return Err(wrong("it is not a host path and an absolute path below `/`")),
    };
    let source = Path::new(source).canonicalize().map_err(|error| wrong(&error.to_string()))?;
    Ok(Mount::Bind {
        source: source.into(),
        target: target.into(),
        is_writable: mode.is_none_or(|mode| mode == "rw"),
    })
}

/// `None` for a bare name that the host has no value for.
fn variable(text: &OsStr) -> Result<Option<(OsString, OsString)>, Failure> {
    let mut parts = text.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    let Some(name) = parts.next().filter(|name| !name.is_empty()) else {
        return Err(Failure::bad_input(format!("`{}` names no variable", text.display()))
            .hint("write `-e NAME=VALUE`"));
    };
    Ok(parts
        .next()
        .map(OsStr::to_owned)
        .or_else(|| std::env::var_os(name))
        .map(|value| (name.to_owned(), value)))
}
