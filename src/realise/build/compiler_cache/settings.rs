//! Setting ccache up so that it never gives a stale hit.
//!
//! With its defaults it would: it identifies a compiler by its size and date, and every file here is dated
//! 1980, while clang's driver stays the same size when LLVM or the device bitcode changes.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::stats;
use crate::model::{Action, Blob, Derivation, Entry, Key, SYSTEM_PATH, Tree, TreeHash, TreePath};
use crate::realise::build::build_dir::BuildDir;
use crate::realise::error::StepError;
use crate::sandbox::Mount;
use crate::source::patch;
use crate::store::{Store, StoreError};

/// Inside the sandbox.
const FOLDER: &str = "/in/.ccache";
const HELPERS: &str = "/in/.compiler";

const LAUNCHERS: [&str; 5] = [
    "CMAKE_C_COMPILER_LAUNCHER",
    "CMAKE_CXX_COMPILER_LAUNCHER",
    "CMAKE_CUDA_COMPILER_LAUNCHER",
    "CMAKE_HIP_COMPILER_LAUNCHER",
    "HIP_CLANG_LAUNCHER",
];

/// ccache hashes what this prints: the toolchain, the variables that act as flags and that it does
/// not know, and the compiler itself, which may come from elsewhere than the toolchain.
const IDENTIFY: &str = r#"
echo "$CCC_OVERRIDE_OPTIONS;$COMPILER_PATH;$GCC_EXEC_PREFIX;$HIP_DEVICE_LIB_PATH;$HIP_PATH;$ROCM_PATH"
case $1 in *hipcc*)
    echo "$HIPCC_COMPILE_FLAGS_APPEND;$HCC_AMDGPU_TARGET;$HIP_CLANG_PATH;$HIP_PLATFORM;$DEVICE_LIB_PATH"
esac
exec cat "$1"
"#;

/// Runs the preprocessor, whose output ccache only hashes, and adds a checksum of what that output lacks.
/// With `-g` that is the whole files, for their column numbers and checksums. Otherwise it is the comments
/// that say "fall through", which GCC reads.
///
/// `-C` would keep all comments, but it defeats include guards: PyTorch's files then take seconds each.
const PREPROCESS: &str = r##"
pattern='fall.*thr' output= last=
for word; do
    case $word in -g0) pattern='fall.*thr' ;; -g*) pattern= ;; esac
    [ "$last" != -o ] || output=$word
    last=$word
done
if [ "$output" ]; then
    "$@" || exit
else
    # Some versions of ccache read standard output.
    output=$CCACHE_DIR/preprocessed.$$
    trap 'cat "$output"; rm "$output"' EXIT
    "$@" > "$output" || exit
fi
export LC_ALL=C
sum=$(grep '^# [0-9]* "[^<]' "$output" | cut -d '"' -f 2 | sort -u | tr '\n' '\0' |
    xargs -0 grep -ahin "$pattern" 2> /dev/null | sha256sum)
echo "/* $sum */" >> "$output"
"##;

/// The files whose content ccache follows by itself.
const SOURCE_ENDINGS: [&str; 13] =
    ["c", "cc", "cpp", "cu", "cuh", "cxx", "h", "hh", "hip", "hpp", "hxx", "inl", "ipp"];

/// With `same_headers`, this stands for the step's arch in its context. Any fixed arch would do.
const ANY_ARCH: &str = "gfx1100";

pub struct Settings {
    pub toolchain: Key,
    /// A hash of all that could add a header or move one: the whole step, except for the content of
    /// its C and C++ files. While it stays, ccache may skip the preprocessor.
    pub context: Key,
    assembler_includes: String,
}

impl Settings {
    pub fn of(
        store: &Store,
        derivation: &Derivation<TreeHash>,
        base: TreeHash,
        toolchain: Option<TreeHash>,
    ) -> Result<Self, StepError> {
        require_ccache(store, derivation, base)?;
        let mut parts = toolchain.unwrap_or(base).to_string();
        let inputs = derivation.inputs.values().map(|&it| store.trees.get(it));
        let mut trees = inputs.collect::<Result<Vec<_>, _>>()?;
        parts.extend(trees.iter().flat_map(toolchain_files).map(|it| it.hash.to_string()));
        let source = match &derivation.patches[..] {
            [] => derivation.src,
            patches => Some(patch::apply(store, derivation.src, patches)?),
        };
        trees.extend(source.map(|it| store.trees.get(it)).transpose()?);
        Ok(Self {
            toolchain: Key::of(parts.as_bytes()),
            context: context(store, derivation, source)?,
            assembler_includes: assembler_includes(store, &trees)?,
        })
    }

    pub fn install(&self, folder: &Path, build_dir: &mut BuildDir) {
        let identify = format!("echo {}{}{IDENTIFY}", self.toolchain, self.assembler_includes);
        let files = vec![
            ("identify".to_owned(), identify),
            ("preprocess".to_owned(), PREPROCESS.to_owned()),
        ];
        build_dir.spec.mounts.push(Mount::writable(folder, FOLDER));
        build_dir.spec.mounts.push(Mount::Texts { files, target: HELPERS.into() });
        let settings = [
            ("CCACHE_DIR", FOLDER.to_owned()),
            ("CCACHE_TEMPDIR", format!("{FOLDER}/tmp")),
            ("CCACHE_STATSLOG", format!("{FOLDER}/{}", stats::LOG)),
            ("CCACHE_COMPILERCHECK", format!("/bin/sh {HELPERS}/identify %compiler%")),
            ("CCACHE_PREFIX_CPP", format!("/bin/sh {HELPERS}/preprocess")),
            // rdrv drops old entries itself.
            ("CCACHE_MAXSIZE", "0".to_owned()),
        ];
        let launchers = LAUNCHERS.map(|name| (name, "ccache".to_owned()));
        for (name, value) in settings.into_iter().chain(launchers) {
            build_dir.set_default(name, value);
        }
    }
}

fn require_ccache(
    store: &Store,
    derivation: &Derivation<TreeHash>,
    base: TreeHash,
) -> Result<(), StepError> {
    let base = store.trees.get(base)?;
    let has_it = |tree: &Tree, folder: &str| {
        let path =
            TreePath::parse(format!("{folder}/ccache")).ok().and_then(|it| tree.resolve(&it));
        path.is_some_and(|path| tree.get(&path).is_some())
    };
    for folder in derivation.flags.get("PATH").map_or(SYSTEM_PATH, String::as_str).split(':') {
        let in_input = folder.strip_prefix("/in/").map(|it| it.split_once('/').unwrap_or((it, "")));
        let is_found =
            match in_input.and_then(|(name, rest)| Some((derivation.inputs.get(name)?, rest))) {
                Some((&input, rest)) => has_it(&store.trees.get(input)?, rest),
                None => has_it(&base, folder),
            };
        if is_found {
            return Ok(());
        }
    }
    Err(StepError::NoCcache)
}

/// The part of an input that may take part in compiling without being read as a source: its
/// bitcode, and if it holds a compiler, all its programs and libraries.
fn toolchain_files(input: &Tree) -> impl Iterator<Item = &Blob> {
    let is_program = |blob: &Blob| blob.mode.bits() & 0o100 != 0;
    let has_compiler = input.files().any(|(path, blob)| {
        let name = String::from_utf8_lossy(path.name());
        let is_assembler = name == "as" || name.ends_with("-as");
        is_program(blob) && (is_assembler || name.starts_with("cc1") || name.starts_with("clang"))
    });
    input.files().filter_map(move |(path, blob)| {
        let is_library = path.name().windows(3).any(|it| it == b".so");
        let is_tool = has_compiler && (is_program(blob) || is_library);
        (is_tool || path.name().ends_with(b".bc")).then_some(blob)
    })
}

/// The hashes of the files that assembler sources name in `.include`, which ccache does not follow.
fn assembler_includes(store: &Store, trees: &[Tree]) -> Result<String, StoreError> {
    static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\.include\s+"(?:[^"]*/)?([^"/]+)""#).expect("the pattern is valid")
    });
    let files = || trees.iter().flat_map(Tree::files);
    let is_assembler = |path: &TreePath| {
        path.as_path()
            .extension()
            .is_some_and(|it| ["S", "asm", "s", "sx"].iter().any(|ending| it == *ending))
    };
    let mut pending =
        Vec::from_iter(files().filter(|(path, _)| is_assembler(path)).map(|(_, it)| it));
    let (mut names, mut hashes) = (HashSet::new(), String::new());
    while let Some(blob) = pending.pop() {
        for found in INCLUDE.captures_iter(&store.blobs.read(blob)?) {
            if names.insert(found[1].to_vec()) {
                for (_, included) in files().filter(|(path, _)| *path.name() == found[1]) {
                    hashes += &format!(" {}", included.hash);
                    pending.push(included);
                }
            }
        }
    }
    Ok(hashes)
}

/// `source` has the step's patches.
fn context(
    store: &Store,
    derivation: &Derivation<TreeHash>,
    source: Option<TreeHash>,
) -> Result<Key, StepError> {
    let outline = |tree: TreeHash| {
        let (mut hasher, mut first_with) = (blake3::Hasher::new(), HashMap::new());
        for (number, (path, entry)) in store.trees.get(tree)?.iter().enumerate() {
            let ending = path.as_path().extension().unwrap_or_default();
            let outline = match entry {
                // With `#pragma once`, GCC skips a header that equals another, so ccache does not follow it.
                Entry::File(blob) if SOURCE_ENDINGS.iter().any(|it| ending == *it) => {
                    first_with.entry(blob.hash).or_insert(number).to_string()
                }
                _ => format!("{entry:?}"),
            };
            hasher.update(path.as_bytes()).update(b"\0").update(outline.as_bytes());
        }
        Ok::<_, StoreError>(TreeHash::from(hasher.finalize()))
    };
    let inputs = derivation.inputs.iter().map(|(name, &tree)| Ok((name.clone(), outline(tree)?)));
    let mut outlined = Derivation {
        src: source.map(outline).transpose()?,
        patches: Vec::new(),
        inputs: inputs.collect::<Result<_, StoreError>>()?,
        ..derivation.clone()
    };
    if let Some(arch) = derivation.arch.as_ref().filter(|_| derivation.has_same_headers) {
        outlined.arch = ANY_ARCH.parse().ok();
        outlined.flags.values_mut().for_each(|it| *it = it.replace(&arch.to_string(), ANY_ARCH));
    }
    Ok(Action::Derivation(outlined).document().key())
}
