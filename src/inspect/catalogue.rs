//! The components that rdrv knows by name, and how each gets its GPU code.

use super::python::package_of;
use crate::model::TreePath;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The component compiles kernels at run time.
    AtRunTime,
    /// The libraries hold the GPU code. If they hold none, this is a CPU-only build.
    Compiled,
    /// The libraries hold some GPU code, and most is in a folder of this name beside them.
    WithFolder(&'static str),
    /// The component has no GPU code, and calls ROCm's libraries. If it links none, it is a
    /// CPU-only build.
    Calling,
    /// The component is unknown, or may legitimately have no GPU code.
    Other,
}

pub struct Known {
    pub name: &'static str,
    pub kind: Kind,
    /// The prefixes of its libraries' names.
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

/// Whether the component still works on a GPU for which this library has no code. PyTorch builds
/// its rocSHMEM bindings only for the few arches that rocSHMEM supports.
pub fn is_optional(library: &str) -> bool {
    library.starts_with("libtorch_rocshmem.")
}

/// The component that a file belongs to. A wheel may bundle ROCm's libraries, so the file's name
/// takes precedence over its package.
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
