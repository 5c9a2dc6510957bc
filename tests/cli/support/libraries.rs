//! A root file system with real shared libraries, and GPU code that only has the right headers.

use super::Project;
use super::samples::{bundle, compressed, elf};

pub const LIB: &str = "usr/lib/x86_64-linux-gnu";
pub const PACKAGES: &str = "opt/venv/lib/python3.12/site-packages";

impl Project {
    /// Links `rootfs/PATH`. `options` are the linker's, and name other libraries from `rootfs`.
    pub fn library(&self, path: &str, targets: &[&str], options: &str) {
        let code =
            (!targets.is_empty()).then(|| (".hip_fatbin", compressed(&bundle(targets), 3, true)));
        self.library_with(path, code, options);
    }

    pub fn library_with(&self, path: &str, section: Option<(&str, Vec<u8>)>, options: &str) {
        let (name, content) = section.unwrap_or((".rodata", vec![0]));
        self.write("../section", content);
        self.write(
            "../library.s",
            format!(".section {name}, \"a\"\n.balign 4096\n.incbin \"../../section\"\n.text\n.globl f\nf: ret\n"),
        );
        self.write(&format!("rootfs/{path}"), "");
        let soname = path.rsplit('/').next().unwrap();
        self.sh(&format!(
            "cd rootfs; cc -shared -nostdlib ../../library.s -o {path} -Wl,-soname,{soname},--no-as-needed,-z,noexecstack {options}"
        ));
    }

    /// The host's own loader, a HIP runtime, and a rocBLAS for gfx900 and gfx1201.
    pub fn add_rocm(&self) {
        self.sh("mkdir -p rootfs/lib64 rootfs/etc; cp -L /lib64/ld-linux-x86-64.so.2 rootfs/lib64");
        self.library(&format!("{LIB}/libamdhip64.so.7"), &[], "");
        self.write("tensile.s", ".section .rodata\n.string \"/TensileLibrary\"\n");
        self.library(
            &format!("{LIB}/librocblas.so.5"),
            &["gfx900", "gfx942", "gfx1201"],
            &format!("{LIB}/libamdhip64.so.7 ../tensile.s"),
        );
        for (arch, machine) in [("gfx900", 0x2c), ("gfx1201", 0x4e)] {
            let folder = format!("rootfs/{LIB}/rocblas/5.2/library");
            self.write(&format!("{folder}/TensileLibrary_lazy_{arch}.dat"), "index");
            self.write(&format!("{folder}/Kernels.so-000-{arch}.hsaco"), elf(224, machine, &[]));
            self.write(
                &format!("{folder}/TensileLibrary_Type_SS_{arch}.co"),
                compressed(&bundle(&[arch]), 2, true),
            );
        }
    }
}
