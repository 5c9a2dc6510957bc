use crate::model::Diagnostic;

#[derive(Debug, thiserror::Error)]
pub enum WheelError {
    #[error("no set of wheels satisfies the requirements:\n{0}")]
    Unsatisfiable(String),
    #[error("the index no longer lists `{0}`")]
    Gone(String),
    #[error("cannot read what `{file}` depends on: {problem}")]
    Metadata { file: String, problem: String },
    #[error("the locked `{file}` has no extra `{extra}`, so the set lacks what that would bring")]
    NoExtra { file: String, extra: String },
    #[error("the index has no source archive of `{0}`")]
    NoSdist(String),
    #[error("pip does not say which index it uses")]
    NoIndex,
}

impl Diagnostic for WheelError {
    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Unsatisfiable(report) if report.contains("extra `") => {
                "check the extra's name; to do without one, put `NAME[EXTRA]` in `provided`"
            }
            Self::NoExtra { .. } => "check the extra's name, and lock again with `rdrv update`",
            Self::Unsatisfiable(_) => {
                "check the names and versions; a name without a wheel for this Python can go in `sdists`"
            }
            Self::Gone(_) => {
                "use a cache or a bundle that has it, or lock the current ones with `rdrv update`"
            }
            Self::Metadata { .. } => "ask for another version",
            Self::NoSdist(_) => "check the name and the version; some projects publish only wheels",
            Self::NoIndex => "name one in PIP_INDEX_URL",
        };
        Some(hint.to_owned())
    }

    fn is_bad_input(&self) -> bool {
        matches!(self, Self::Unsatisfiable(_) | Self::NoSdist(_))
    }
}
