//! The labels that rdrv gives an image.

pub const ARCH_LABEL: &str = "rdrv.arch";
/// The label that lists the components with GPU code, separated by commas.
pub const GPU_LABEL: &str = "rdrv.components.gpu";
/// The label that lists the components without GPU code.
pub const NO_GPU_LABEL: &str = "rdrv.components.no-gpu";
/// The label that lists the OS's packages that a slim image has files of.
pub const PACKAGES_LABEL: &str = "rdrv.packages";
/// The label that names a program which tests the image on a GPU.
pub const SELFTEST_LABEL: &str = "rdrv.selftest";
/// How the labels start that give variables to `rdrv run` alone. A variable's name follows.
pub const RUN_ENV_LABELS: &str = "rdrv.run.env.";
