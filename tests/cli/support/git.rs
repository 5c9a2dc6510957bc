//! Repositories that git's own `http-backend` serves on loopback, with an LFS endpoint beside it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::http::{Server, file_in, header, path_of, response};
use super::{Project, sh};

/// The host that recipes name. It does not exist, and is mirrored to the forge.
pub const HOST: &str = "https://git.invalid/";

/// git with an author, for scripts that commit outside a [`Forge`].
pub const GIT: &str = "git -c user.name=rdrv -c user.email=rdrv@example.org";

pub struct Forge {
    pub folder: PathBuf,
    pub server: Server,
    pub is_down: Arc<AtomicBool>,
}

impl Forge {
    pub fn for_project(project: &Project) -> Self {
        let (folder, is_down) = (project.outside.join("forge"), Arc::<AtomicBool>::default());
        std::fs::create_dir(&folder).unwrap();
        let (served, down) = (folder.clone(), Arc::clone(&is_down));
        let server = Server::with_bodies(move |_, head, body| {
            let mut content = Vec::new();
            body.read_to_end(&mut content).unwrap();
            match path_of(head) {
                _ if down.load(Ordering::SeqCst) => response("503 Service Unavailable", ""),
                path if path.ends_with("/lfs/objects/batch") => batch(head, &path, &content),
                path if path.contains("/lfs/objects/") && header(head, "x-ticket") == Some("1") => {
                    file_in(&served, head)
                }
                path => backend(&served, head, &path, &content),
            }
        });
        project.mirror(&[(HOST, &server.url(""))]);
        Self { folder, server, is_down }
    }

    /// Runs git as a user with no configuration but that of the tests.
    pub fn sh(&self, script: &str) -> String {
        let config = format!(
            "[user]\nname = rdrv\nemail = rdrv@example.org\n[init]\ndefaultBranch = main\n[url \"{}\"]\ninsteadOf = {HOST}\n\
            [filter \"lfs\"]\nprocess = git-lfs filter-process\n",
            self.server.url("")
        );
        std::fs::write(self.folder.join("config"), config).unwrap();
        sh(
            &self.folder,
            &format!("export GIT_CONFIG_GLOBAL=$PWD/config GIT_CONFIG_NOSYSTEM=1\n{script}"),
        )
    }

    /// Commits what `script` does in the repository, which is made if need be. Returns the commit.
    pub fn commit(&self, name: &str, script: &str) -> String {
        let script = format!(
            "git init -q {name}.git; cd {name}.git; git config uploadpack.allowFilter true
            ({script}) >&2; git add -A; git commit -q --allow-empty -m change; git rev-parse HEAD"
        );
        self.sh(&script).trim().to_owned()
    }
}

fn backend(folder: &Path, head: &str, path: &str, body: &[u8]) -> Vec<u8> {
    let (name, rest) = path.split_once('/').unwrap();
    let mut words = head.split(' ');
    let mut git = Command::new("git");
    git.arg("http-backend").env("GIT_PROJECT_ROOT", folder).env("GIT_HTTP_EXPORT_ALL", "1");
    git.env("PATH_INFO", format!("/{}.git/.git/{rest}", name.trim_end_matches(".git")));
    git.env("REQUEST_METHOD", words.next().unwrap());
    git.env("QUERY_STRING", words.next().unwrap().split_once('?').unwrap_or_default().1);
    for (variable, name) in [
        ("CONTENT_TYPE", "content-type"),
        ("GIT_PROTOCOL", "git-protocol"),
        ("HTTP_CONTENT_ENCODING", "content-encoding"),
    ] {
        git.envs(header(head, name).map(|value| (variable, value)));
    }
    let mut git =
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    git.stdin.take().unwrap().write_all(body).unwrap();
    let output = git.wait_with_output().unwrap().stdout;
    let status = if output.starts_with(b"Status: 404") { "404 Not Found" } else { "200 OK" };
    [format!("HTTP/1.1 {status}\r\nConnection: close\r\n").into_bytes(), output].concat()
}

fn batch(head: &str, path: &str, body: &[u8]) -> Vec<u8> {
    let (host, repository) = (header(head, "host").unwrap(), path.split('/').next().unwrap());
    let mut request: Value = serde_json::from_slice(body).unwrap();
    for object in request["objects"].as_array_mut().unwrap() {
        let oid = object["oid"].as_str().unwrap();
        let href = format!(
            "http://{host}/{repository}/.git/lfs/objects/{}/{}/{oid}",
            &oid[..2],
            &oid[2..4]
        );
        object["actions"] = json!({"download": {"href": href, "header": {"X-Ticket": "1"}}});
    }
    response(
        "200 OK\r\nContent-Type: application/vnd.git-lfs+json",
        json!({"objects": request["objects"]}).to_string(),
    )
}
