//! The components that rdrv knows by name, and how each gets its GPU code.

use super::python::package_of;
use crate::model::TreePath;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It compiles what it lacks when it runs.
    AtRunTime,
    /// Its libraries hold its code. With none it is a build for the CPU.
    Compiled,
    /// Its libraries hold some code, and most lies in a folder of this name beside them.
    WithFolder(&'static str),
    /// It has no code, and calls ROCm's libraries. If it does not, it is a build for the CPU.
    Calling,
    /// Nothing is known of it, or it may well have no code.
    Other,
}

pub struct Known {
    pub name: &'static str,
    pub kind: Kind,
    /// How its libraries' names start.
    libraries: &'static [&'static str],
    /// Its Python packages.
    packages: &'static [&'static str],
}

const fn known(
    name: &'static str,
    kind: Kind,
    libraries: &'static [&'static str],
    packages: &'static [&'static str],
) -> Known {
    Known { name, kind, libraries, packages }
}

/// In the order in which they are shown.
#[rustfmt::skip]
pub const KNOWN: [Known; 19] = [
    known("HIP", Kind::AtRunTime, &["libamdhip64"], &[]),
    known("rocBLAS", Kind::WithFolder("rocblas"), &["librocblas"], &[]),
    known("MIOpen", Kind::AtRunTime, &["libMIOpen"], &[]),
    known("hipBLASLt", Kind::WithFolder("hipblaslt"), &["libhipblaslt"], &[]),
    known("hipSPARSELt", Kind::WithFolder("hipsparselt"), &["libhipsparselt"], &[]),
    known("rocFFT", Kind::AtRunTime, &["librocfft"], &[]),
    known("rocRAND", Kind::Compiled, &["librocrand"], &[]),
    known("rocSOLVER", Kind::Compiled, &["librocsolver"], &[]),
    known("rocSPARSE", Kind::Compiled, &["librocsparse"], &[]),
    known("RCCL", Kind::Compiled, &["librccl"], &[]),
    known("MIGraphX", Kind::Compiled, &["libmigraphx", "migraphx"], &[]),
    known("AOTriton", Kind::Other, &["libaotriton"], &[]),
    known("ONNX Runtime", Kind::Calling, &["libonnxruntime"], &["onnxruntime"]),
    known("PyTorch", Kind::Compiled, &["libtorch.", "libtorch_", "libc10"], &["torch"]),
    known("torchvision", Kind::Compiled, &["libtorchvision"], &["torchvision"]),
    known("torchaudio", Kind::Other, &["libtorchaudio"], &["torchaudio"]),
    known("Triton", Kind::AtRunTime, &[], &["triton"]),
    known("JAX", Kind::Calling, &["xla_rocm_plugin"], &["jaxlib", "jax_plugins"]),
    known("hipBLAS", Kind::Calling, &["libhipblas."], &[]),
];

/// AOTriton's kernels are in folders below this one, each named after its arches.
pub const AOTRITON_FOLDER: &str = "aotriton.images";

/// Whether a component works on a GPU that this library of it has no code for. PyTorch builds its
/// rocSHMEM bindings only for the few arches that rocSHMEM supports.
pub fn is_optional(library: &str) -> bool {
    library.starts_with("libtorch_rocshmem.")
}

/// A wheel may bring ROCm's libraries along, so a file's own name counts first.
pub fn owner_of(path: &TreePath) -> Option<&'static Known> {
    let name = String::from_utf8_lossy(path.name());
    let in_folder = |folder: &str| path.parent().names().any(|it| it == folder.as_bytes());
    let by_name = |it: &&Known| it.libraries.iter().any(|start| name.starts_with(start));
    let by_folder = |it: &&Known| match (it.kind, it.name) {
        (Kind::WithFolder(folder), _) => in_folder(folder) && in_folder("library"),
        (_, "AOTriton") => in_folder(AOTRITON_FOLDER),
        (_, "MIOpen") => in_folder("miopen") && in_folder("db"),
        _ => false,
    };
    let by_package = |it: &&Known| {
        package_of(path).is_some_and(|own| it.packages.iter().any(|it| own.name() == it.as_bytes()))
    };
    KNOWN
        .iter()
        .find(by_name)
        .or_else(|| KNOWN.iter().find(by_folder))
        .or_else(|| KNOWN.iter().find(by_package))
}

/// Whether a library of this name is one of ROCm's.
pub fn is_rocm(library: &str) -> bool {
    const STARTS: [&str; 8] = [
        "libamdhip",
        "libamd_comgr",
        "libhsa-",
        "libhip",
        "libroc",
        "librccl",
        "libMIOpen",
        "libmigraphx",
    ];
    STARTS.iter().any(|start| library.starts_with(start)) && !library.starts_with("librocksdb")
}
