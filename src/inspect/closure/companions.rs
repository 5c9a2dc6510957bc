//! The files that programs and libraries read at run time, which the loader knows nothing of.

/// What any program may look for. `/etc/ssl` comes with the libraries that read it.
pub const SYSTEM_FILES: &[&str] = &[
    "etc/{group,host.conf,hosts,ld.so.cache,localtime,nsswitch.conf,os-release,passwd}",
    "etc/{debian_version,protocols,services}",
    "opt/rocm*/{.info,*/.info}",
    "usr/lib/locale/C.utf8",
];

/// These are kept, and what is in them is not. So are the users' homes.
pub const EMPTY_FOLDERS: [&str; 7] = ["dev", "proc", "root", "run", "sys", "tmp", "var/tmp"];

/// The start of a file's name, and the patterns of what that file reads. A pattern that does not
/// start with a slash starts at the file's own folder.
const COMPANIONS: &[(&str, &[&str])] = &[
    ("libamdhip64.", &["libamd_comgr.so*", "libhiprtc*.so*"]),
    ("libaotriton", &["aotriton.images"]),
    ("libcrypto.", &["/etc/ssl", "/usr/lib/ssl", "ossl-modules"]),
    ("libdrm_amdgpu.", &["/usr/share/libdrm/amdgpu.ids", "../share/libdrm/amdgpu.ids"]),
    ("libgnutls.", &["/etc/ssl/certs/ca-certificates.crt"]),
    ("libhipblaslt.", &["hipblaslt"]),
    ("libhiprtc.", &["libamd_comgr.so*", "libhiprtc*.so*"]),
    ("libhipsparselt.", &["hipsparselt"]),
    (
        "libmigraphx",
        &["libmigraphx*", "migraphx", "migraphx-hiprtc-driver", "../bin/migraphx-hiprtc-driver"],
    ),
    ("libMIOpen.", &["/usr/share/miopen", "../share/miopen", "libMIOpen*"]),
    ("librccl.", &["/usr/share/rccl", "../share/rccl"]),
    ("librocblas.", &["rocblas"]),
    ("librocfft.", &["rocfft", "/usr/libexec/rocfft"]),
    ("libtinfo.", &["/{etc,usr/lib,usr/share}/terminfo"]),
];

/// Absolute patterns. They may hold `..`, but only before their first wildcard.
pub fn patterns_for(folder: &str, name: &str) -> Vec<String> {
    let known = COMPANIONS.iter().filter(|(start, _)| name.starts_with(start));
    let mut patterns = Vec::from_iter(known.flat_map(|(_, it)| *it).map(|it| it.to_string()));
    // An interpreter or `libpython` reads its standard library.
    if let Some(rest) = name.trim_start_matches("lib").strip_prefix("python3.") {
        let minor = rest.split('.').next().unwrap_or_default();
        if minor.parse::<u32>().is_ok() {
            patterns.extend(["../lib", "/usr/lib"].map(|it| format!("{it}/python3.{minor}")));
        }
    }
    let folder = globset::escape(folder);
    let absolute = |it: String| if it.starts_with('/') { it } else { format!("/{folder}/{it}") };
    patterns.into_iter().map(absolute).collect()
}
