//! The programs and arguments that need something that a sandbox lacks.

use std::sync::LazyLock;

use regex::Regex;

use super::paths::HOME;

const NETWORK: &str = "needs the network; give the recipe what it fetches, as `inputs`";

/// Why the program cannot do its job in a build.
pub fn problem_of_program(program: &str, arguments: &[String]) -> Option<String> {
    let has = |words: &[&str]| arguments.iter().any(|it| words.contains(&it.as_str()));
    let reason = match program {
        "apt" | "apt-get" | "aptitude" | "apk" | "dnf" | "pacman" | "tdnf" | "yum" | "zypper" => {
            "needs the network; list Debian's packages in the recipe's `packages` instead"
        }
        "conda" | "mamba" | "micromamba" | "pipx" | "poetry" | "uv" | "uvx" => {
            "needs the network; `pip install` lines are locked for you"
        }
        "aria2c" | "bazel" | "cget" | "conan" | "curl" | "docker" | "dvc" | "ftp" | "gh" | "hf"
        | "huggingface-cli" | "npm" | "npx" | "podman" | "rbuild" | "rustup" | "scp" | "ssh"
        | "svn" | "vcpkg" | "wget" | "yarn" => NETWORK,
        "cargo" | "go" if !has(&["--offline", "--frozen", "-mod=vendor", "--version"]) => NETWORK,
        "git" if has(&["submodule"]) => "cannot update submodules; the source has them already",
        "git" if has(&["clone", "fetch", "lfs", "ls-remote", "pull", "push"]) => NETWORK,
        "git" if has(&["rockbuilder", "cherry-pick", "merge", "rebase", "revert", "switch"]) => {
            "finds no other commit here; use the version's setting, or a patch"
        }
        "amd-smi"
        | "amdgpu-arch"
        | "offload-arch"
        | "rocm-smi"
        | "rocm_agent_enumerator"
        | "rocminfo" => "finds no GPU in a build; `$RCB_AMDGPU_TARGETS` names the arches",
        "date" => "reads the clock, so no two builds agree; use `$SOURCE_DATE_EPOCH`",
        "sudo" => "is not in the sandbox, where a build is root already",
        _ => return None,
    };
    let is_fixed = program == "date" && arguments.iter().any(|it| it.contains("SOURCE_DATE_EPOCH"));
    (!is_fixed).then(|| format!("`{program}` {reason}"))
}

/// Why an argument or a variable's value means something else in a build of the application `stem`.
pub fn problem_of_word(word: &str, stem: &str) -> Option<String> {
    static ADDRESS: LazyLock<Regex> =
        LazyLock::new(|| regex(r"\b((?:https?|ftp|ssh|git|s3)://)(?:[^/@\s]*@)?([^/\s]*)"));
    static HOST_PATH: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"(?:^|[=:;, ]|^-[IL])((?:~|/(?:home|root|mnt|media|srv|data|scratch|Users|opt/rocm-[^/]*))(?:/[^:;, ]*|$)|[A-Z]:[\\/]\S*)",
        )
    });
    static SHARED: LazyLock<Regex> =
        LazyLock::new(|| regex(&format!("(?:{HOME}|/src/\\.\\.)[^:;, ]*")));

    if let Some(it) = ADDRESS.captures(word) {
        return Some(format!("`{}{}` cannot be reached from a build", &it[1], &it[2]));
    }
    if let Some(it) = HOST_PATH.captures(word) {
        return Some(format!("`{}` is a path of the host, which a build cannot see", &it[1]));
    }
    if word.contains("-march=native") || word.contains("-arch=native") {
        return Some("`native` makes the result depend on the machine that builds it".to_owned());
    }
    let is_own = |path: &str| {
        let own = ["build", "src_apps"].map(|it| format!("{HOME}/{it}/{stem}/"));
        own.iter().any(|it| format!("{path}/").starts_with(it))
    };
    let shared = SHARED.find_iter(word).map(|it| it.as_str()).find(|it| !is_own(it))?;
    let shown = shared.replace(HOME, "$RCB_HOME_DIR").replace("/src/..", "$RCB_APP_SRC_DIR/..");
    Some(format!(
        "`{shown}` is in RockBuilder's folder; a build sees its own source, and what earlier ones installed"
    ))
}

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed, and valid")
}
