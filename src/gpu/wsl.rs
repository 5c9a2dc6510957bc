//! The GPU under WSL 2, which ROCm reaches through Windows's driver and AMD's librocdxg.

use std::path::Path;

pub const DEVICE: &str = "/dev/dxg";
/// Has ROCm's runtime load librocdxg, which it can from ROCm 7.1 on.
pub const VARIABLE: (&str, &str) = ("HSA_ENABLE_DXG_DETECTION", "1");

/// Each file of the host, and where a container needs it.
const LIBRARIES: [(&str, &str); 2] = [
    ("/usr/lib/wsl/lib/libdxcore.so", "/usr/lib/libdxcore.so"),
    ("/opt/rocm/lib/librocdxg.so", "/usr/lib/librocdxg.so"),
];
/// Older versions of librocdxg do not have it.
const DEVICE_LIST: (&str, &str) =
    ("/opt/rocm/share/rocdxg/dids.conf", "/usr/share/rocdxg/dids.conf");

pub fn is_present() -> bool {
    Path::new(DEVICE).exists()
}

/// Those of a container's files that the host has, each with its place inside.
pub fn shared_files() -> impl Iterator<Item = (&'static str, &'static str)> {
    LIBRARIES.into_iter().chain([DEVICE_LIST]).filter(|(file, _)| Path::new(file).exists())
}

pub fn missing_libraries() -> Vec<&'static str> {
    LIBRARIES.into_iter().map(|(file, _)| file).filter(|file| !Path::new(file).exists()).collect()
}

/// The options that give `docker run` the GPU.
pub fn docker_options() -> String {
    let volumes = shared_files().map(|(file, inside)| format!(" -v {file}:{inside}:ro"));
    format!("--device {DEVICE}{} -e {}={}", String::from_iter(volumes), VARIABLE.0, VARIABLE.1)
}
