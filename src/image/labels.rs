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
/// A label `rdrv.run.env.NAME` sets the variable `NAME` under `rdrv run`, and not in other engines.
pub const RUN_ENV_PREFIX: &str = "rdrv.run.env.";
