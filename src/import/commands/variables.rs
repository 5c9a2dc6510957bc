//! The variables that commands see, as far as they are known before a build. They mirror
//! `derivations/rockbuilder/variables.star`, and serve only to understand the commands.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::paths::{HOME, SOURCE};
use super::programs;
use super::programs::regex;
use crate::import::finding::{Findings, Severity};
use crate::model::Location;

/// The recipe gives these their values, so a reference to one of them is left unexpanded.
const ALWAYS: [&str; 17] = [
    "PATH",
    "RCB_AMDGPU_BASE_TARGETS",
    "RCB_AMDGPU_TARGETS",
    "RCB_APP_VERSION",
    "RCB_ARTIFACT_EXPORT_DIR",
    "RCB_MODERATE_CPU_JOB_COUNT_COMPILE",
    "RCB_MODERATE_CPU_JOB_COUNT_LINK",
    "RCB_PYTHON_PATH",
    "RCB_SAFE_CPU_JOB_COUNT_COMPILE",
    "RCB_SAFE_CPU_JOB_COUNT_LINK",
    "RCB_THEROCK_SANITIZER",
    "ROCM_HOME",
    "ROCM_HOME_BIN_DIR",
    "ROCM_HOME_LIB_DIR",
    "ROCM_PATH",
    "VIRTUAL_ENV",
    "PWD",
];
const WITH_SDK: [&str; 16] = [
    "HCC_AMDGPU_TARGET",
    "HIP_PLATFORM",
    "LIBRARY_PATH",
    "PYTORCH_ROCM_ARCH",
    "CLANG_BIN_DIR",
    "CLANG_CC_EXEC",
    "CLANG_CXX_EXEC",
    "CLANG_HOME",
    "CLANG_LIB_DIR",
    "DEVICE_LIB_PATH",
    "HIPCC_BIN_DIR",
    "HIPCC_EXEC",
    "HIPCC_HOME",
    "HIPCC_LIB_DIR",
    "HIP_DEVICE_LIB_PATH",
    "LD_LIBRARY_PATH",
];

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| regex(r"\$(?:\{([^}]*)\}|([A-Za-z0-9_]+))"));

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub struct Variables {
    values: BTreeMap<String, String>,
    pub stem: String,
}

impl Variables {
    pub fn of_rockbuilder(stem: &str, uses_sdk: bool) -> Self {
        let open = ALWAYS.iter().chain(WITH_SDK.iter().filter(|_| uses_sdk));
        let folders = [
            ("RCB_APP_SRC_DIR", SOURCE.to_owned()),
            ("RCB_APP_BUILD_DIR", format!("{HOME}/build/{stem}")),
            ("RCB_BUILD_DIR", format!("{HOME}/build")),
            ("RCB_HOME_DIR", HOME.to_owned()),
            ("RCB_SRC_DIR", format!("{HOME}/src_apps")),
        ];
        let values = open.map(|&name| (name, format!("${{{name}}}"))).chain(folders);
        let values = values.map(|(name, value)| (name.to_owned(), value)).collect();
        Self { values, stem: stem.to_owned() }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// A line of `ENV_VAR`.
    pub fn set(&mut self, name: &str, value: &str, location: &Location, findings: &mut Findings) {
        for unknown in self.unknown(value) {
            let message = format!(
                "`${unknown}` would come from the caller's shell; here it stays as written"
            );
            findings.add(Severity::NotHermetic, location, message);
        }
        let value = self.expand(value);
        let problem = match name {
            "PIP_INDEX_URL" => None,
            _ => programs::problem_of_word(&value, &self.stem),
        };
        problem.inspect(|it| findings.add(Severity::NotHermetic, location, it));
        self.values.insert(name.to_owned(), value);
    }

    /// Python's `os.path.expandvars`.
    pub fn expand(&self, text: &str) -> String {
        let value = |it: &Captures<'_>| self.get(name_in(it)).unwrap_or(&it[0]).to_owned();
        REFERENCE.replace_all(text, value).into_owned()
    }

    /// The variables that `text` names, and that neither RockBuilder nor the file has set.
    pub fn unknown(&self, text: &str) -> Vec<String> {
        let names = REFERENCE.captures_iter(text).map(|it| name_in(&it).to_owned());
        names.filter(|it| is_name(it) && self.get(it).is_none()).collect()
    }
}

fn name_in<'t>(reference: &Captures<'t>) -> &'t str {
    reference.get(1).or(reference.get(2)).map_or("", |it| it.as_str())
}
