//! Working out from a file's name which arches it is for.
//!
//! Dropping a file that an arch needs breaks an image, while an extra file only costs space. So a
//! doubtful file is kept.

use crate::model::{Arch, ArchSet, Tree, TreePath};

/// Code objects, and the databases of Tensile, MIOpen and AOTriton. Headers and sources that are
/// named after an arch are not among them: other headers include those whatever the target.
const KERNEL_ENDINGS: [&str; 13] = [
    ".co",
    ".hsaco",
    ".dat",
    ".dat.zlib",
    ".kpack",
    ".aks2",
    ".db",
    ".kdb",
    ".db.txt",
    ".fdb.txt",
    ".model",
    ".bin",
    ".so",
];

/// Folders in which any file that is named after an arch belongs to it.
const KERNEL_FOLDERS: [&str; 3] = ["/library/", "/miopen/db/", "/aotriton.images/"];

/// Keeps the kernel files of `arches`. With `shared`, also keeps the files that belong to no arch.
pub fn for_arch(tree: &Tree, arches: Option<&ArchSet>, shared: bool) -> Tree {
    tree.filter(|path, entry| {
        // A folder of another arch survives only if a file in it is kept.
        let named_arches =
            if entry.is_folder() || is_kernel_file(path) { named_arches(path) } else { vec![] };
        if named_arches.is_empty() {
            return shared;
        }
        arches
            .is_some_and(|set| set.iter().any(|arch| named_arches.iter().any(|it| it.covers(arch))))
    })
}

pub fn is_kernel_file(path: &TreePath) -> bool {
    let text = format!("/{path}");
    text.contains(".so.")
        || KERNEL_ENDINGS.iter().any(|ending| text.ends_with(ending))
        || KERNEL_FOLDERS.iter().any(|folder| text.contains(folder))
}

#[derive(Debug)]
pub enum ArchPattern {
    Arch(Arch),
    /// The arches whose names have this prefix.
    Family(String),
}

impl ArchPattern {
    pub fn covers(&self, arch: Arch) -> bool {
        match self {
            Self::Arch(owner) => *owner == arch,
            Self::Family(prefix) => arch.to_string().starts_with(prefix),
        }
    }

    /// Reads what follows `gfx` in a name.
    fn parse(rest: &str) -> Option<Self> {
        let digits = rest.find(|c: char| !c.is_ascii_hexdigit()).unwrap_or(rest.len());
        let major_length = match rest.bytes().next()? {
            b'1' if digits >= 2 => 2,
            b'6'..=b'9' => 1,
            _ => return None,
        };
        // MIOpen runs arch and compute-unit count together, as in `gfx90878`.
        let length = major_length + 2;
        if digits >= length {
            return format!("gfx{}", &rest[..length]).parse().ok().map(Self::Arch);
        }
        // `gfx120x` and `gfx11xx` are prefixes. `gfx10-3-generic` is widened to the prefix `gfx10`.
        Some(Self::Family(format!("gfx{}", &rest[..digits])))
    }
}

/// The arches and families that a path names.
pub fn named_arches(path: &TreePath) -> Vec<ArchPattern> {
    path.to_string().split("gfx").skip(1).filter_map(ArchPattern::parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn serves(path: &str, arch: &str) -> bool {
        for_arch(&Tree::sketch(&[path]), Some(&arch.parse().unwrap()), true).file(path).is_some()
    }

    #[test]
    fn kernel_files_stay_with_their_arches() {
        for (path, own, other) in [
            ("lib/rocblas/library/TensileLibrary_lazy_gfx1201.dat", "gfx1201", "gfx1200"),
            ("lib/rocblas/library/gfx942/TensileLibrary.yaml", "gfx942", "gfx950"),
            ("lib/Kernels.so-000-gfx90a-xnack+.hsaco", "gfx90a", "gfx900"),
            ("share/miopen/db/gfx90878.db.txt", "gfx908", "gfx90a"),
            ("share/miopen/db/gfx942130.HIP.fdb.txt", "gfx942", "gfx1030"),
            ("share/miopen/db/gfx1030_36.HIP.fdb.txt", "gfx1030", "gfx1031"),
            ("lib/libMIOpenCKGroupedConv_gfx950.so", "gfx950", "gfx942"),
            (".kpack/blas_lib_gfx110X.kpack", "gfx1103", "gfx1151"),
            ("lib/aotriton.images/amd-gfx11xx/flash/a.aks2", "gfx1151", "gfx1201"),
            ("lib/kernels_gfx9-4-generic.co", "gfx950", "gfx1100"),
            ("lib/both_gfx900_gfx906.co", "gfx906", "gfx908"),
        ] {
            assert!(serves(path, own) && !serves(path, other), "{path}");
        }
    }

    #[test]
    fn everything_else_stays_with_every_arch() {
        for path in [
            "lib/rocblas/library/TensileLibrary_Type_SS_fallback.dat",
            "include/ck/arch/gfx942.hpp",
            "include/gfx950/traits.h",
            "lib/libSDL2_gfx-1.0.so.0",
            "lib/libgfx2d.so",
            "share/doc/gfx900.md",
        ] {
            assert!(serves(path, "gfx1201"), "{path}");
        }
    }

    #[test]
    fn the_shared_part_and_an_archs_own_part_stack_to_the_whole() {
        let tree =
            Tree::sketch(&["lib/a.so", "k/gfx900/a.co", "k/gfx906/a.co", "k/index", "empty/"]);
        let arch = "gfx900".parse().unwrap();
        let parts = [for_arch(&tree, None, true), for_arch(&tree, Some(&arch), false)];
        assert_eq!(parts[1], Tree::sketch(&["k/gfx900/a.co"]));
        let whole = Tree::sketch(&["lib/a.so", "k/gfx900/a.co", "k/index", "empty/"]);
        assert_eq!(crate::model::stack_trees(&parts).unwrap(), whole);
        assert_eq!(for_arch(&tree, Some(&arch), true), whole);
    }
}
