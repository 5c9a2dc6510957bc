//! What each kind of step does, and which of its arguments the key covers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{
    ArchSet, BlobHash, ByteSize, Check, Closure, CompilerCacheArgument, Document, ExactPath, Image,
    Key, LayerPart, Patch, PatchPattern, Selection, Source, TreePath,
};

/// What a step does. `T` names each input: by step in a graph, by tree in a key.
///
/// What is serialised is what the key covers, so every `#[serde(skip)]` marks something that
/// cannot change the output.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Action<T> {
    UnpackDebs {
        debs: T,
    },
    Derivation(Derivation<T>),
    Stack {
        trees: Vec<T>,
    },
    Select {
        tree: T,
        #[serde(flatten)]
        selection: Selection,
    },
    ForArch {
        tree: T,
        arch: Option<ArchSet>,
        /// Whether to keep the files that belong to no arch.
        shared: bool,
    },
    Closure(Closure<T>),
    /// Takes other arches' code out of the libraries.
    Thin {
        tree: T,
        arch: ArchSet,
    },
    /// The attributes of what a derivation has built, or of unpacked packages.
    Attributes {
        tree: T,
        /// The key of that step, since two steps may give one tree with different owners. A graph
        /// does not know it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        step: Option<Key>,
        /// The hash of what that step's record says, which a rebuild may replace.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        recorded: Option<BlobHash>,
        /// The attributes of the trees that the step mounts, by their mount points. Only those that its
        /// record asks for are made, and only those are in the key.
        #[serde(default = "BTreeMap::new", skip_serializing_if = "BTreeMap::is_empty")]
        mounted: BTreeMap<ExactPath, T>,
    },
    /// The attributes of `selected`, which was taken from `tree`, whose own are `attributes`.
    SelectAttributes {
        attributes: T,
        selected: T,
        /// Only needed for the selection's `under`.
        tree: Option<T>,
        selection: Selection,
    },
    /// The attributes of trees that lie on top of each other, lowest first.
    StackAttributes {
        parts: Vec<LayerPart<T>>,
    },
    /// Works out what a layer takes from the layers below, and the attributes of its files.
    PlanLayer {
        below: Vec<LayerPart<T>>,
        own: Vec<LayerPart<T>>,
    },
    Layer {
        tree: T,
        /// Older bundles have none, and all their files are root's.
        #[serde(default = "Option::default", skip_serializing_if = "Option::is_none")]
        plan: Option<T>,
    },
    /// Checks that a root file system knows an image's user.
    CheckUser {
        tree: T,
        /// `None` for the user that `base` names.
        user: Option<String>,
        /// As [`Image::base`].
        base: Option<T>,
    },
    /// Checks that a registry's image suits an image of this arch, with this many more layers.
    CheckBase {
        base: T,
        arch: Option<ArchSet>,
        layers: usize,
    },
    Check(Check<T>),
    Image(Image<T>),
    #[serde(untagged, skip_deserializing)]
    Source(Source),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Derivation<T> {
    pub base: Vec<T>,
    pub src: Option<T>,
    pub patches: Vec<Patch>,
    pub inputs: BTreeMap<String, T>,
    pub arch: Option<ArchSet>,
    pub flags: BTreeMap<String, String>,
    pub run: Vec<Phase>,
    pub capture: Option<TreePath>,
    #[serde(default = "Option::default", skip_serializing_if = "Option::is_none")]
    pub compiler_cache: Option<CompilerCacheArgument<T>>,
    /// Whether it runs in the folders that its last run left. The key covers this, since the
    /// output may then differ from that of a clean build.
    #[serde(rename = "incremental", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_incremental: bool,
    /// Whether its sandbox has the machine's GPU.
    #[serde(rename = "gpu", default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_gpu: bool,
    #[serde(skip)]
    pub patch_patterns: Vec<PatchPattern>,
    #[serde(skip)]
    pub memory_per_job: Option<ByteSize>,
    /// The minimum disk space that its build directory needs.
    #[serde(skip)]
    pub disk: Option<ByteSize>,
    /// Whether a phase may be interrupted, and later run again on what it left.
    #[serde(skip)]
    pub is_resumable: bool,
    /// Whether every arch's build has headers at the same paths, so that they can share ccache's manifests.
    #[serde(skip)]
    pub has_same_headers: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Phase {
    pub name: String,
    pub script: String,
}

impl<T> Derivation<T> {
    /// The trees that are mounted in its sandbox.
    pub fn mounted(&self) -> impl Iterator<Item = &T> {
        self.base.iter().chain(&self.src).chain(self.inputs.values())
    }

    /// `src` and `inputs`, by their mount points.
    pub fn mounted_on_base(&self) -> impl Iterator<Item = (TreePath, &T)> {
        let inputs = self.inputs.iter().map(|(name, tree)| (format!("in/{name}"), tree));
        let all = self.src.iter().map(|tree| ("src".to_owned(), tree)).chain(inputs);
        all.filter_map(|(point, tree)| Some((TreePath::parse(point).ok()?, tree)))
    }

    /// Whether the recipe marks this as a large build.
    pub fn is_long(&self) -> bool {
        self.is_resumable || self.memory_per_job.is_some()
    }

    /// Whether it is a large build, or its scripts name a compiler or a build tool.
    pub fn is_compile(&self) -> bool {
        const TOOLS: [&str; 19] = [
            "amdclang",
            "amdclang++",
            "bazel",
            "c++",
            "cargo",
            "cc",
            "ccache",
            "clang",
            "clang++",
            "cmake",
            "g++",
            "gcc",
            "gfortran",
            "hipcc",
            "make",
            "meson",
            "ninja",
            "nvcc",
            "rustc",
        ];
        let lines = self.run.iter().flat_map(|phase| phase.script.lines());
        let code = lines.filter(|line| !line.trim_start().starts_with('#'));
        let is_separator = |it: char| it.is_whitespace() || ";&|()`\"'=".contains(it);
        let mut words = code.flat_map(|line| line.split(is_separator));
        self.is_long()
            || self.compiler_cache.is_some()
            || words.any(|word| TOOLS.contains(&word.rsplit("/bin/").next().unwrap_or(word)))
    }
}

impl<T> Action<T> {
    /// Raise a version whenever a fix makes the same arguments give another tree, so that no old
    /// record is reused. The steps of older bundles are then run at the new version too.
    fn version(&self) -> u32 {
        match self {
            Self::Derivation(build) if !build.patches.is_empty() => 2,
            Self::Source(source) => source.version(),
            Self::UnpackDebs { .. } => 2,
            Self::Derivation(_)
            | Self::Stack { .. }
            | Self::Select { .. }
            | Self::ForArch { .. }
            | Self::Closure(_)
            | Self::Thin { .. }
            | Self::Attributes { .. }
            | Self::SelectAttributes { .. }
            | Self::StackAttributes { .. }
            | Self::PlanLayer { .. }
            | Self::Layer { .. }
            | Self::CheckUser { .. }
            | Self::CheckBase { .. }
            | Self::Check(_)
            | Self::Image(_) => 1,
        }
    }

    pub fn is_source(&self) -> bool {
        matches!(self, Self::Source(_))
    }

    pub fn is_check(&self) -> bool {
        matches!(self, Self::Check(_) | Self::CheckUser { .. } | Self::CheckBase { .. })
    }

    pub fn is_resumable(&self) -> bool {
        matches!(self, Self::Derivation(build) if build.is_resumable)
    }

    pub fn is_incremental(&self) -> bool {
        matches!(self, Self::Derivation(build) if build.is_incremental)
    }

    /// Whether its files are all files of its inputs.
    pub fn only_rearranges(&self) -> bool {
        matches!(self, Self::Stack { .. } | Self::Select { .. } | Self::ForArch { .. })
    }

    /// The same action with its inputs named another way; `None` if `rename` fails for any input.
    pub fn try_map<'a, U>(
        &'a self,
        mut rename: impl FnMut(&'a T) -> Option<U>,
    ) -> Option<Action<U>> {
        let mut rename_all =
            |trees: &'a [T]| trees.iter().map(&mut rename).collect::<Option<Vec<U>>>();
        Some(match self {
            Self::Source(source) => Action::Source(source.clone()),
            Self::UnpackDebs { debs } => Action::UnpackDebs { debs: rename(debs)? },
            Self::Derivation(build) => Action::Derivation(Derivation {
                base: rename_all(&build.base)?,
                src: try_map_optional(&build.src, &mut rename)?,
                patches: build.patches.clone(),
                inputs: try_map_values(&build.inputs, &mut rename)?,
                arch: build.arch.clone(),
                flags: build.flags.clone(),
                run: build.run.clone(),
                capture: build.capture.clone(),
                compiler_cache: match &build.compiler_cache {
                    Some(CompilerCacheArgument { toolchain: Some(tree) }) => {
                        Some(CompilerCacheArgument { toolchain: Some(rename(tree)?) })
                    }
                    other => other.as_ref().map(|_| CompilerCacheArgument { toolchain: None }),
                },
                is_incremental: build.is_incremental,
                needs_gpu: build.needs_gpu,
                patch_patterns: build.patch_patterns.clone(),
                memory_per_job: build.memory_per_job,
                disk: build.disk,
                is_resumable: build.is_resumable,
                has_same_headers: build.has_same_headers,
            }),
            Self::Stack { trees } => Action::Stack { trees: rename_all(trees)? },
            Self::Select { tree, selection } => {
                Action::Select { tree: rename(tree)?, selection: selection.clone() }
            }
            Self::ForArch { tree, arch, shared } => {
                Action::ForArch { tree: rename(tree)?, arch: arch.clone(), shared: *shared }
            }
            Self::Closure(closure) => Action::Closure(Closure {
                system: rename(&closure.system)?,
                apps: rename(&closure.apps)?,
                keep: closure.keep.clone(),
                command: closure.command.clone(),
                folders: closure.folders.clone(),
                attributes: try_map_optional(&closure.attributes, &mut rename)?,
                env: closure.env.clone(),
            }),
            Self::Thin { tree, arch } => Action::Thin { tree: rename(tree)?, arch: arch.clone() },
            Self::Attributes { tree, step, recorded, mounted } => Action::Attributes {
                tree: rename(tree)?,
                step: *step,
                recorded: *recorded,
                mounted: try_map_values(mounted, &mut rename)?,
            },
            Self::SelectAttributes { attributes, selected, tree, selection } => {
                Action::SelectAttributes {
                    attributes: rename(attributes)?,
                    selected: rename(selected)?,
                    tree: try_map_optional(tree, &mut rename)?,
                    selection: selection.clone(),
                }
            }
            Self::StackAttributes { parts } => {
                Action::StackAttributes { parts: try_map_parts(parts, &mut rename)? }
            }
            Self::PlanLayer { below, own } => Action::PlanLayer {
                below: try_map_parts(below, &mut rename)?,
                own: try_map_parts(own, &mut rename)?,
            },
            Self::Layer { tree, plan } => {
                Action::Layer { tree: rename(tree)?, plan: try_map_optional(plan, &mut rename)? }
            }
            Self::CheckUser { tree, user, base } => Action::CheckUser {
                tree: rename(tree)?,
                user: user.clone(),
                base: try_map_optional(base, &mut rename)?,
            },
            Self::CheckBase { base, arch, layers } => {
                Action::CheckBase { base: rename(base)?, arch: arch.clone(), layers: *layers }
            }
            Self::Check(check) => Action::Check(Check {
                tree: rename(&check.tree)?,
                base: try_map_optional(&check.base, &mut rename)?,
                arch: check.arch.clone(),
                env: check.env.clone(),
                components: check.components.clone(),
            }),
            Self::Image(image) => Action::Image(Image {
                layers: rename_all(&image.layers)?,
                checks: rename_all(&image.checks)?,
                rootfs: rename(&image.rootfs)?,
                base: try_map_optional(&image.base, &mut rename)?,
                report: try_map_optional(&image.report, &mut rename)?,
                arch: image.arch.clone(),
                config: image.config.clone(),
                tags: image.tags.clone(),
                notes: image.notes.clone(),
            }),
        })
    }

    pub fn map<'a, U>(&'a self, mut rename: impl FnMut(&'a T) -> U) -> Action<U> {
        self.try_map(|input| Some(rename(input))).expect("every input was given a name")
    }

    /// The inputs that are needed in every case.
    pub fn required_inputs(&self) -> Vec<&T> {
        match self {
            Self::Attributes { tree, .. } => vec![tree],
            _ => self.inputs(),
        }
    }

    /// Each input, as often as it is named.
    pub fn inputs(&self) -> Vec<&T> {
        match self {
            Self::Source(_) => Vec::new(),
            Self::Derivation(build) => {
                let toolchain = build.compiler_cache.iter().flat_map(|it| &it.toolchain);
                build.mounted().chain(toolchain).collect()
            }
            Self::Stack { trees } => trees.iter().collect(),
            Self::UnpackDebs { debs: tree }
            | Self::Select { tree, .. }
            | Self::ForArch { tree, .. }
            | Self::Thin { tree, .. }
            | Self::CheckBase { base: tree, .. } => vec![tree],
            Self::Attributes { tree, mounted, .. } => mounted.values().chain([tree]).collect(),
            Self::Closure(Closure { system, apps, attributes, .. }) => {
                [system, apps].into_iter().chain(attributes).collect()
            }
            Self::SelectAttributes { attributes, selected, tree, .. } => {
                [attributes, selected].into_iter().chain(tree).collect()
            }
            Self::StackAttributes { parts } => parts.iter().flat_map(LayerPart::inputs).collect(),
            Self::PlanLayer { below, own } => {
                below.iter().chain(own).flat_map(LayerPart::inputs).collect()
            }
            Self::Layer { tree, plan: more }
            | Self::CheckUser { tree, base: more, .. }
            | Self::Check(Check { tree, base: more, .. }) => {
                std::iter::once(tree).chain(more).collect()
            }
            Self::Image(image) => {
                let checks = image.report.iter().chain(&image.checks);
                image
                    .layers
                    .iter()
                    .chain([&image.rootfs])
                    .chain(checks)
                    .chain(&image.base)
                    .collect()
            }
        }
    }
}

/// `None` if there is an input and `rename` fails for it.
fn try_map_optional<'a, T, U>(
    input: &'a Option<T>,
    rename: impl FnOnce(&'a T) -> Option<U>,
) -> Option<Option<U>> {
    input.as_ref().map_or(Some(None), |it| rename(it).map(Some))
}

fn try_map_values<'a, K: Clone + Ord, T, U>(
    inputs: &'a BTreeMap<K, T>,
    mut rename: impl FnMut(&'a T) -> Option<U>,
) -> Option<BTreeMap<K, U>> {
    inputs.iter().map(|(name, it)| Some((name.clone(), rename(it)?))).collect()
}

fn try_map_parts<'a, T, U>(
    parts: &'a [LayerPart<T>],
    mut rename: impl FnMut(&'a T) -> Option<U>,
) -> Option<Vec<LayerPart<U>>> {
    let rename_part = |part: &'a LayerPart<T>| {
        let attributes = try_map_optional(&part.attributes, &mut rename)?;
        Some(LayerPart { attributes, tree: rename(&part.tree)?, is_repeat: part.is_repeat })
    };
    parts.iter().map(rename_part).collect()
}

impl<T: Serialize> Action<T> {
    pub fn document(&self) -> Document {
        match self {
            Self::Source(source) => source.document(),
            _ => Document::new(self, self.version()),
        }
    }
}
