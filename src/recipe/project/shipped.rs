//! The recipes and patches that come with rdrv, compiled into it.

use std::path::{Path, PathBuf};

use super::layout::{MAIN, SHIPPED};
use crate::model::{Blob, BlobHash, Cost, Mode, Record, Source, Tree, input_name};
use crate::recipe::error::{InputError, RecipeError};
use crate::source::own_outputs::CONFIG;
use crate::store::fs::At;
use crate::store::{Store, StoreError, TempFile};

macro_rules! embed {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("../../../", $path)))),*] };
}

/// Listed by hand, so that no stray file, such as a lock that a run writes, is ever compiled in.
/// A test checks that the list is complete.
const FILES: &[(&str, &str)] = embed![
    "derivations/amd/aotriton.star",
    "derivations/amd/arches.star",
    "derivations/amd/cget.star",
    "derivations/amd/companions.star",
    "derivations/amd/feed.star",
    "derivations/amd/image.star",
    "derivations/amd/indexes.star",
    "derivations/amd/migraphx_dependencies.star",
    "derivations/amd/migraphx_source.star",
    "derivations/amd/ort_source.star",
    "derivations/amd/own_rocblas.star",
    "derivations/amd/parts.star",
    "derivations/amd/pins.star",
    "derivations/amd/prebuilt.star",
    "derivations/amd/python.star",
    "derivations/amd/selftest.star",
    "derivations/amd/tags.star",
    "derivations/amd/targets.star",
    "derivations/amd/tiers.star",
    "derivations/amd/toolchain.star",
    "derivations/amd/torch_source.star",
    "derivations/amd/torch_venv.star",
    "derivations/amd/torch_wheels.star",
    "derivations/amd/upstream.star",
    "derivations/amd/venv.star",
    "derivations/amd/versions.star",
    "derivations/apps.star",
    "derivations/apt.star",
    "derivations/ccache.star",
    "derivations/components/final.star",
    "derivations/components/llama_cpp.star",
    "derivations/components/migraphx.star",
    "derivations/components/onnxruntime.star",
    "derivations/components/pytorch.star",
    "derivations/components/rocblas.star",
    "derivations/components/torch_extension.star",
    "derivations/components/torchaudio.star",
    "derivations/components/torchvision.star",
    "derivations/components/venv.star",
    "derivations/debian/base.star",
    "derivations/debian/build_system.star",
    "derivations/debian/companions.star",
    "derivations/debian/cpu_image.star",
    "derivations/debian/gpu_image.star",
    "derivations/debian/ort_build.star",
    "derivations/debian/own_rocblas.star",
    "derivations/debian/packaged.star",
    "derivations/debian/rocm.star",
    "derivations/debian/rocrand.star",
    "derivations/debian/selftest.star",
    "derivations/debian/source.star",
    "derivations/debian/superbench.star",
    "derivations/debian/targets.star",
    "derivations/debian/toolchain.star",
    "derivations/debian/torch_build.star",
    "derivations/helpers.star",
    "derivations/jax.star",
    "derivations/jax/bazel/repository.star",
    "derivations/jax/bazel/syntax.star",
    "derivations/jax/bazel/values.star",
    "derivations/jax/bazel/workspace.star",
    "derivations/jax/downloads.star",
    "derivations/jax/published.star",
    "derivations/jax/settings.star",
    "derivations/jax/source.star",
    "derivations/jax/venv.star",
    "derivations/main.star",
    "derivations/python_base.star",
    "derivations/rockbuilder.star",
    "derivations/rockbuilder/phases.star",
    "derivations/rockbuilder/pip.star",
    "derivations/rockbuilder/python_project.star",
    "derivations/rockbuilder/variables.star",
    "derivations/rocm_base.star",
    "derivations/sdk.star",
    "derivations/sdk/debian.star",
    "derivations/sdk/foreign.star",
    "derivations/sdk/host.star",
    "derivations/sdk/loader.star",
    "derivations/sdk/merge_wheels.py",
    "derivations/sdk/packages.star",
    "derivations/sdk/therock.star",
    "derivations/sdk/therock_pins.star",
    "derivations/sdk/ubuntu.star",
    "derivations/sdk/venv.star",
    "derivations/sdk/wheels.star",
    "derivations/selftest.star",
    "derivations/selftest/selftest.hip",
    "derivations/superbench.star",
    "derivations/superbench/arches.star",
    "derivations/superbench/clients.star",
    "derivations/superbench/micro_benchmarks.star",
    "derivations/superbench/openmpi.star",
    "derivations/superbench/package.star",
    "derivations/superbench/sources.star",
    "derivations/superbench/system.star",
    "derivations/superbench/third_party.star",
    "derivations/superbench/toolchain.star",
    "derivations/superbench/transformer_engine.star",
    "derivations/superbench/venv.star",
    "derivations/tracks/debian-6.4.lock",
    "derivations/tracks/debian-6.4.toml",
    "derivations/tracks/debian.toml",
    "derivations/tracks/nightly.toml",
    "derivations/tracks/release.toml",
    "derivations/tracks/trixie.lock",
    "derivations/tracks/trixie.toml",
    "patches/onnxruntime/1.21.0+dfsg/0001-Register-ONNX-s-schemas-only-once.patch",
    "patches/pytorch/2.6.0+dfsg/0001-Build-a-wheel-not-Debian-s-packages.patch",
    "patches/pytorch/2.6.0+dfsg/0002-Make-Composable-Kernel-optional.patch",
    "patches/pytorch/2.6.0+dfsg/0003-Log-each-file-s-name-not-its-whole-command.patch",
    "rdrv.toml",
];

/// The `main.star` of `rdrv new`.
const NEW_MAIN: &str =
    "load(\"@rdrv//main.star\", shipped = \"targets\")\n\ntargets = dict(shipped)\n";

/// Writes the recipes into `folder` for editing, and returns their paths. Overwrites nothing.
pub fn init(folder: &Path) -> Result<Vec<&'static str>, RecipeError> {
    create(folder, FILES, "init")
}

/// The same for a project that offers the targets of `@rdrv`.
pub fn new(folder: &Path) -> Result<Vec<&'static str>, RecipeError> {
    create(folder, &[(MAIN, NEW_MAIN), (CONFIG, file(CONFIG).unwrap_or_default())], "new")
}

fn create(
    folder: &Path,
    files: &[(&'static str, &str)],
    command: &str,
) -> Result<Vec<&'static str>, RecipeError> {
    let mut paths = files.iter().rev().map(|(path, _)| folder.join(path));
    if let Some(taken) = paths.find(|it| it.symlink_metadata().is_ok()) {
        let message = format!("`{}` exists already", taken.display());
        let hint = format!("name a new folder, as in `rdrv {command} FOLDER`");
        return Err(InputError::new(message, hint).into());
    }
    write_all(folder, files)?;
    Ok(files.iter().map(|(path, _)| *path).collect())
}

pub(super) fn file(path: &str) -> Option<&'static str> {
    FILES.iter().find(|(it, _)| *it == path).map(|(_, text)| *text)
}

/// The names of the files in one folder.
pub(super) fn names(folder: &str) -> impl Iterator<Item = &'static str> {
    FILES.iter().filter_map(move |(path, _)| path.strip_prefix(folder)?.strip_prefix('/'))
}

pub(in crate::recipe) fn tree() -> Tree {
    let mut tree = Tree::default();
    for (path, text) in FILES {
        let (hash, size) = (BlobHash::of(text.as_bytes()), text.len() as u64);
        tree.add_file(path, Blob { hash, size, mode: Mode::FILE }).expect("the paths are valid");
    }
    tree
}

/// Records [`tree`] as the result of `source`, unless the store has it.
pub(in crate::recipe) fn add_to(store: &Store, source: &Source) -> Result<(), StoreError> {
    let document = source.document();
    if store.records.get(document.key())?.is_some() {
        return Ok(());
    }
    let staging = store.stage()?;
    FILES.iter().try_for_each(|(_, it)| staging.add_bytes(it.as_bytes(), Mode::FILE).map(drop))?;
    let (name, tree) = (input_name(SHIPPED), staging.commit(&tree())?);
    store.records.add([&Record::new(name, document, tree, Cost::default())])
}

/// Writes a new project's `.gitignore`. False if the file exists already.
pub fn ignore_outputs(folder: &Path) -> Result<bool, StoreError> {
    let path = folder.join(".gitignore");
    let is_absent = crate::store::fs::read_if_present(&path)?.is_none();
    if is_absent {
        std::fs::write(&path, "/checkouts\n/result\n/store\n").at("write", &path)?;
    }
    Ok(is_absent)
}

/// A copy of the recipes under `cache`, so that they are read like any project's and errors can
/// name real files. A file that was changed there is restored.
pub(super) fn unpack(cache: &Path) -> Result<PathBuf, StoreError> {
    let mut hasher = blake3::Hasher::new();
    for (path, text) in FILES {
        hasher.update(path.as_bytes()).update(text.as_bytes());
    }
    let folder = cache.join("recipes").join(&hasher.finalize().to_hex()[..16]);
    write_all(&folder, FILES)?;
    folder.canonicalize().at("open", &folder)
}

fn write_all(folder: &Path, files: &[(&str, &str)]) -> Result<(), StoreError> {
    for (path, text) in files {
        let path = folder.join(path);
        if std::fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
            continue;
        }
        // Temporary files are made at the top, where no `local()` of a parallel run can see them.
        path.parent().map_or(Ok(()), std::fs::create_dir_all).at("create the folder of", &path)?;
        TempFile::in_folder(folder, &path)?.finish_with(text.as_bytes())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const FLOATING: [&[u8]; 3] = [b"debian.lock", b"nightly.lock", b"release.lock"];

    #[test]
    fn every_recipe_and_patch_is_compiled_in() {
        let mut on_disk = BTreeSet::from(["rdrv.toml".to_owned()]);
        for top in ["derivations", "patches"] {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(top);
            crate::store::fs::walk(&folder, |path, _, metadata| {
                if metadata.is_file() && !FLOATING.contains(&path.name()) {
                    on_disk.insert(format!("{top}/{path}"));
                }
                Ok(true)
            })
            .unwrap();
        }
        assert_eq!(on_disk, FILES.iter().map(|(path, _)| path.to_string()).collect());
    }
}
