//! A project that pushes to a cache.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;

use super::servers::Daemon;
use super::{Project, Run};

/// `app` is built with `lib`, and `lib` with `tool`. Each has a setting of its own name.
pub const CHAIN: &str = r#"
def step(name, run, **inputs):
    return derivation(name = name, base = BASE, inputs = inputs, flags = {"V": setting(name, "1")}, run = run)

tool = step("tool", "echo tool $V > /out/tool")
lib = step("lib", setting("script", "cat /in/tool/tool > /out/lib; echo lib $V >> /out/lib"), tool = tool)
app = step("app", "cat /in/lib/lib > /out/app; echo app $V >> /out/app", lib = lib)
targets = {"tool": tool, "lib": lib, "app": app}
"#;

/// One long step for all arches, one for each, and an image. Each script starts with a setting.
pub const MATRIX: &str = r#"
def step(name, run, arch = None, **more):
    return derivation(name = name, base = BASE, arch = arch, run = setting(name, "") + "\n" + run, **more)

def final(arch):
    tools = step("tools", "echo tools > /out/tools", **SOURCE)
    shared = step("shared", "cat /in/tools/tools > /out/shared; echo made shared", inputs = {"tools": tools}, resumable = True)
    own = step("own", "cat /in/shared/shared > /out/own; echo $ARCH >> /out/own", arch, inputs = {"shared": shared}, memory_per_job = "3G", resumable = True)
    return image(name = "final", arch = arch, layers = [BASE, shared, own], tags = [arch], components = {})

SOURCE = {}
targets = {"final": final}
"#;
pub const FOUR_ARCHES: &str = "arches = ['gfx900', 'gfx942', 'gfx1100', 'gfx1201']\n";

pub struct Cached {
    pub project: Project,
    pub url: String,
    pub public_key: String,
}

impl Cached {
    /// With a signing key, and a cache in a folder until `url` is changed.
    pub fn new(project: Project) -> Self {
        let public_key = project.rdrv("keygen key").succeeds().stdout.trim().to_owned();
        Self { url: format!("file://{}/cache", project.outside.display()), project, public_key }
    }

    /// Moves the cache to a WebDAV server.
    pub fn use_nginx(&mut self) -> Daemon {
        let nginx = Daemon::nginx(self, false);
        self.url = format!("http://127.0.0.1:{}", nginx.port);
        nginx
    }

    /// Runs `rdrv gc` on the cache.
    pub fn gc(&self, options: &str) -> Run {
        self.rdrv(format!("gc --cache {} {options}", self.url).trim_end())
    }

    pub fn pushing(&self, store: &str, line: &str) -> String {
        format!("{line} --store ../{store} --push {} --signing-key key", self.url)
    }

    pub fn reading(&self, store: &str, line: &str) -> String {
        format!("{line} --store ../{store} --cache {} --trust {}", self.url, self.public_key)
    }

    #[track_caller]
    pub fn push(&self, store: &str, line: &str) -> Run {
        self.realise(&self.pushing(store, line))
    }

    #[track_caller]
    pub fn pull(&self, store: &str, line: &str) -> Run {
        self.realise(&self.reading(store, line))
    }

    /// The file of a step's record in the folder cache.
    pub fn record_of(&self, run: &Run, step: &str) -> PathBuf {
        let json = run.json();
        let step = json["steps"].as_array().unwrap().iter().find(|it| it["name"] == step).unwrap();
        self.outside.join("cache/records").join(step["key"].as_str().unwrap())
    }
}

impl Deref for Cached {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl DerefMut for Cached {
    fn deref_mut(&mut self) -> &mut Project {
        &mut self.project
    }
}

/// Bytes that no compressor can shrink, the same for the same seed.
pub fn noise(seed: usize, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}
