//! The places that a component's GPU code comes from: its libraries, their archives, and folders.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Finding;
use super::catalogue::{AOTRITON_FOLDER, Kind, is_optional, is_rocm};
use super::files::Node;
use super::mixed::SourceFiles;
use super::scan::{Scan, Scanned, named_arches_of, shown};
use crate::gpu::{self, ArchPattern, Binary, KpackReference, Target, Targets};
use crate::model::TreePath;

const CODE_ENDINGS: [&str; 4] = [".co", ".hsaco", ".kpack", ".aks2"];
const ANY_ARCH: &str = "@GFXARCH@";

/// A file or folder, and the targets that it serves.
pub struct CodeSource {
    pub file: String,
    /// What messages call its content, such as "kernels".
    what: &'static str,
    pub targets: Targets,
    /// For a library, whose source files may each have been compiled for other targets.
    source_files: SourceFiles,
    /// Damaged or mislabelled files, each with the arches that need it.
    unusable: Vec<(Vec<ArchPattern>, Finding)>,
}

impl CodeSource {
    fn new(path: &TreePath, what: &'static str, targets: Targets) -> Self {
        let (source_files, unusable) = Default::default();
        Self { file: shown(path), what, targets, source_files, unusable }
    }

    /// Records `file` if it is unusable. That affects the arches in its name, or all arches if it
    /// names none.
    fn check(&mut self, scan: &Scan<'_>, file: &Scanned) {
        let named_arches = file.named_arches();
        let is_owned = |code: &Target| {
            gpu::known_arches()
                .any(|arch| code.is_for(arch) && named_arches.iter().any(|it| it.covers(arch)))
        };
        let is_checked =
            gpu::known_arches().any(|arch| named_arches.iter().any(|it| it.covers(arch)));
        let cause = match &file.content {
            _ if file.size == 0 => Some("it is empty".to_owned()),
            Ok(Binary::Device(code))
                if is_checked && !code.is_empty() && !code.iter().any(is_owned) =>
            {
                Some(format!("its code is for {}, which its name does not say", listed(code)))
            }
            _ => damage_of(file),
        };
        self.unusable.extend(cause.map(|cause| (named_arches, scan.finding(&file.path, cause))));
    }

    pub fn unusable_file_for(&self, gpu: Target) -> Option<Finding> {
        let is_its_own = |named_arches: &[ArchPattern]| {
            named_arches.is_empty()
                || gpu.arch().is_some_and(|arch| named_arches.iter().any(|it| it.covers(arch)))
        };
        self.unusable
            .iter()
            .find(|(named_arches, _)| is_its_own(named_arches))
            .map(|(_, finding)| finding.clone())
    }

    pub fn problem_for(&self, gpu: Target) -> Option<Finding> {
        self.unusable_file_for(gpu).or_else(|| {
            let cause = if self.targets.iter().any(|it| it.runs_on(gpu)) {
                let (lacking, total) = self.source_files.lacking(gpu)?;
                format!("it has no code for {gpu} from {lacking} of its {total} source files")
            } else if self.targets.is_empty() {
                format!("it has no {} for {gpu}", self.what)
            } else {
                format!("it has no {} for {gpu}, only for {}", self.what, listed(&self.targets))
            };
            Some(Finding { component: None, file: self.file.clone(), cause })
        })
    }
}

fn listed(targets: &Targets) -> String {
    Vec::from_iter(targets.iter().map(Target::to_string)).join(", ")
}

/// What is wrong with a file that should hold code.
pub fn damage_of(file: &Scanned) -> Option<String> {
    let name = file.name();
    let is_code = CODE_ENDINGS.iter().any(|it| name.ends_with(it));
    let is_library = name.ends_with(".so")
        || name
            .rsplit_once(".so.")
            .is_some_and(|(_, it)| it.bytes().all(|it| it == b'.' || it.is_ascii_digit()));
    match &file.content {
        Err(error) => Some(error.to_string()),
        Ok(Binary::Other) if file.size == 0 && (is_code || is_library) => {
            Some("it is empty".to_owned())
        }
        Ok(Binary::Other)
            if name.ends_with(".hsaco")
                || name.ends_with(".kpack")
                || name.ends_with(".co") && !file.named_arches().is_empty() =>
        {
            Some("it is not GPU code".to_owned())
        }
        Ok(_) => None,
    }
}

pub fn code_sources(scan: &Scan<'_>, kind: Kind, files: &[Arc<Scanned>]) -> Vec<CodeSource> {
    let (mut code_sources, mut folders, mut loose) = (Vec::new(), BTreeSet::new(), Vec::new());
    for file in files.iter().filter(|it| !is_optional(&it.name())) {
        let is_named_after_arch = !file.named_arches().is_empty();
        let folder = |name: &str| file.path.ancestors().find(|it| it.name() == name.as_bytes());
        match (file.host(), kind, folder(AOTRITON_FOLDER)) {
            (Some(host), ..) if !is_named_after_arch => {
                code_sources.extend(match &host.kpack {
                    Some(reference) => Some(of_archives(scan, file, reference)),
                    None => (!host.targets().is_empty()).then(|| CodeSource {
                        source_files: SourceFiles {
                            bundles: host.bundles.clone(),
                            are_chosen_by_arch: kind != Kind::Other || is_rocm(&file.name()),
                        },
                        ..CodeSource::new(&file.path, "code", host.targets())
                    }),
                });
                if let Kind::WithFolder(name) = kind {
                    code_sources.extend(tensile_of(scan, file, name, &mut folders));
                }
            }
            (.., Some(images)) => code_sources
                .extend(folders.insert(images.clone()).then(|| of_aotriton(scan, &images))),
            (_, Kind::WithFolder(_), _) if files.iter().any(|it| it.host().is_some()) => {}
            _ => loose.push(file),
        }
    }
    // AMD ships its kernels in a wheel of their own, which is easily missed.
    let aotriton =
        files.iter().find(|it| it.name().starts_with("libaotriton")).filter(|_| folders.is_empty());
    let images = aotriton.and_then(|it| it.path.parent().join(AOTRITON_FOLDER).ok());
    code_sources.extend(images.map(|it| of_aotriton(scan, &it)));
    code_sources.extend(of_loose(scan, &loose));
    code_sources
}

/// Stand-alone code objects, among which a program picks one for its GPU.
fn of_loose(scan: &Scan<'_>, files: &[&Arc<Scanned>]) -> Option<CodeSource> {
    let first = &files.first()?.path;
    let mut source = CodeSource::new(
        &if files.len() == 1 { first.clone() } else { first.parent() },
        "code",
        Targets::new(),
    );
    for file in files {
        source.check(scan, file);
        source.targets.extend(targets_in(file));
    }
    (!source.targets.is_empty()
        || source.unusable.iter().any(|(named_arches, _)| !named_arches.is_empty()))
    .then_some(source)
}

fn targets_in(file: &Scanned) -> Targets {
    match &file.content {
        Ok(Binary::Host(host)) => host.targets(),
        Ok(Binary::Device(targets)) => targets.clone(),
        Ok(Binary::Kpack(archive)) => archive.targets(),
        _ => Targets::new(),
    }
}

fn of_archives(scan: &Scan<'_>, library: &Scanned, reference: &KpackReference) -> CodeSource {
    let mut source = CodeSource::new(&library.path, "kpack archive with its code", Targets::new());
    for pattern in &reference.kpack_search_paths {
        let (folder, name) = pattern.rsplit_once('/').unwrap_or((".", pattern));
        let from = if pattern.starts_with('/') { TreePath::root() } else { library.path.parent() };
        let Some((folder, _)) = scan.all().find_in(&from, folder) else { continue };
        let fits = |path: &TreePath| match name.split_once(ANY_ARCH) {
            Some((start, end)) => {
                path.name().starts_with(start.as_bytes()) && path.name().ends_with(end.as_bytes())
            }
            None => path.name() == name.as_bytes(),
        };
        for archive in
            files_in(scan, &folder, 0).iter().filter(|(path, _)| fits(path)).map(|(_, it)| it)
        {
            source.check(scan, archive);
            if let Ok(Binary::Kpack(content)) = &archive.content {
                source.targets.extend(content.targets_of(reference));
            }
        }
    }
    source
}

/// The folder of a library's Tensile kernels. `seen` holds the folders that were already counted.
fn tensile_of(
    scan: &Scan<'_>,
    library: &Scanned,
    name: &str,
    seen: &mut BTreeSet<TreePath>,
) -> Option<CodeSource> {
    let (all, beside) = (scan.all(), library.path.parent());
    let named = scan.subject.env.get(&format!("{}_TENSILE_LIBPATH", name.to_uppercase()));
    // Debian has `NAME/VERSION/library`.
    let versioned = || {
        let versions = all.list(&all.find_in(&beside, name)?.0).ok()?;
        versions.iter().rev().find_map(|it| all.find_in(it, "library"))
    };
    let found = named
        .and_then(|it| all.find(it.as_bytes()))
        .or_else(|| all.find_in(&beside, &format!("{name}/library")))
        .or_else(versioned);
    let folder = found
        .map_or_else(|| beside.join(format!("{name}/library")).ok(), |(folder, _)| Some(folder))?;
    let files = files_in(scan, &folder, 1);
    let files: Vec<_> = files
        .iter()
        .filter(|(path, _)| {
            !named_arches_of(path).is_empty() || is_index(path) || path.name().ends_with(b".dat")
        })
        .collect();
    let uses_tensile = || {
        let mentions =
            |host| gpu::mentions(&mut all.open(&library.path).ok()?, host, "TensileLibrary").ok();
        library.host().and_then(mentions).unwrap_or(true)
    };
    if !files.iter().any(|(path, _)| !named_arches_of(path).is_empty()) && !uses_tensile()
        || !seen.insert(folder.clone())
    {
        return None;
    }

    let mut source = CodeSource::new(&folder, "kernels", Targets::new());
    let indexes: Vec<_> = files
        .iter()
        .filter(|(path, _)| is_index(path))
        .map(|(path, _)| named_arches_of(path))
        .collect();
    let has_index = |code: &Target| {
        let is_its = |named_arches: &Vec<ArchPattern>| {
            named_arches.is_empty()
                || gpu::known_arches()
                    .chain(code.arch())
                    .any(|arch| code.is_for(arch) && named_arches.iter().any(|it| it.covers(arch)))
        };
        indexes.iter().any(is_its)
    };
    for (_, file) in &files {
        source.check(scan, file);
        source.targets.extend(targets_in(file));
    }
    source.targets.retain(has_index);
    Some(source)
}

/// Whether this is a Tensile index, which lists the other kernel files.
fn is_index(path: &TreePath) -> bool {
    let name = String::from_utf8_lossy(path.name());
    let Some((rest, ending)) =
        name.strip_prefix("TensileLibrary").and_then(|it| it.split_once('.'))
    else {
        return false;
    };
    (rest.is_empty() || rest.starts_with("_lazy_gfx") || rest.starts_with("_gfx"))
        && (ending.starts_with("dat") || ending == "yaml")
}

/// AOTriton has its own compression format, so the arches are read from folder names.
fn of_aotriton(scan: &Scan<'_>, folder: &TreePath) -> CodeSource {
    let mut source = CodeSource::new(folder, "kernels", Targets::new());
    for file in scan.files.iter().filter(|it| it.path.starts_with(folder)) {
        let named_arches = file.named_arches();
        source.check(scan, file);
        source.targets.extend(
            gpu::known_arches()
                .filter(|&arch| named_arches.iter().any(|it| it.covers(arch)))
                .map(Target::from),
        );
    }
    source
}

/// The files in a folder, each with its listed path. For a symlink, that differs from the file's
/// path.
fn files_in(scan: &Scan<'_>, folder: &TreePath, depth: usize) -> Vec<(TreePath, Arc<Scanned>)> {
    let mut files = Vec::new();
    for path in scan.all().list(folder).unwrap_or_default() {
        let found = match scan.all().node(&path) {
            Some(Node::Link(_)) => scan.all().find(path.as_bytes()),
            node => node.map(|node| (path.clone(), node)),
        };
        match found {
            Some((inner, Node::Folder)) if depth > 0 => {
                files.extend(files_in(scan, &inner, depth - 1))
            }
            found => files.extend(scan.file(found).map(|file| (path, file))),
        }
    }
    files
}
