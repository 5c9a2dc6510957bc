//! The workflows that `rdrv ci github` writes.

const BUILD: &str = include_str!("github/rdrv-build.yml");
const ROUND_CALL: &str = include_str!("github/round-call.txt");
const ARCH_INPUT: &str = include_str!("github/arch-input.txt");

/// GitHub's limit for one matrix.
pub const MAX_JOBS: usize = 256;
/// The tracks whose workflows have inputs and a schedule of their own.
pub const SPECIAL_TRACKS: [&str; 2] = ["nightly", "release"];

/// What one track's workflow builds. The names must pass `is_plain_name`.
pub struct Workflow {
    pub track: String,
    /// Each target, and whether the input `arch` completes it.
    pub targets: Vec<(String, bool)>,
    pub settings: Vec<(String, String)>,
}

/// Whether a name means only itself in YAML, in GitHub's expressions and in a list of words.
pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|it: char| it.is_ascii_alphanumeric())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || "._+-".contains(it))
}

/// Each path with its text. A matrix cannot wait for a part of itself, so jobs run in rounds.
pub fn files(workflows: &[Workflow], rounds: usize) -> Vec<(String, String)> {
    let call = |round: usize| {
        let before = if round == 1 { "lock".to_owned() } else { format!("round-{}", round - 1) };
        ROUND_CALL
            .replace("@ROUND@", &round.to_string())
            .replace("@BEFORE@", &before)
            .replace("lock, lock", "lock")
    };
    let all = Vec::from_iter((1..=rounds).map(|round| format!("round-{round}"))).join(", ");
    let build = BUILD
        .replace("  # @ROUNDS@\n", &String::from_iter((1..=rounds).map(call)))
        .replace("ALL_ROUNDS", &all);
    let shared = [
        (".github/actions/rdrv-runner/action.yml", include_str!("github/action.yml")),
        (".github/workflows/rdrv-build.yml", &build),
        (".github/workflows/rdrv-round.yml", include_str!("github/rdrv-round.yml")),
    ];
    let shared = shared.map(|(path, text)| (path.to_owned(), text.to_owned()));
    workflows.iter().map(Workflow::file).chain(shared).collect()
}

impl Workflow {
    fn file(&self) -> (String, String) {
        let (name, template) = match self.track.as_str() {
            "nightly" => ("nightly".to_owned(), include_str!("github/nightly.yml")),
            "release" => ("release".to_owned(), include_str!("github/release.yml")),
            track => (format!("build-{track}"), include_str!("github/track.yml")),
        };
        let target = |(name, needs_arch): &(String, bool)| match needs_arch {
            true => format!("{name}.${{{{ inputs.arch || 'all' }}}}"),
            false => name.clone(),
        };
        let has_arch = self.targets.iter().any(|(_, needs_arch)| *needs_arch);
        let settings =
            self.settings.iter().map(|(name, value)| format!("{}: {}", json(name), json(value)));
        let settings = Vec::from_iter(settings).join(", ");
        let text = template
            .replace("      # @ARCH@\n", if has_arch { ARCH_INPUT } else { "" })
            .replace("@TRACK@", &self.track)
            .replace("@TARGETS@", &Vec::from_iter(self.targets.iter().map(target)).join(" "))
            .replace(", @SETTINGS@", if settings.is_empty() { "" } else { ", @SETTINGS@" })
            .replace("@SETTINGS@", &settings);
        (format!(".github/workflows/{name}.yml"), text)
    }
}

/// A JSON string of printable ASCII, in which GitHub finds no expression.
fn json(text: &str) -> String {
    let escaped = text.encode_utf16().map(|unit| match u8::try_from(unit).map(char::from) {
        Ok(plain @ ' '..='~') if !"\"\\$".contains(plain) => plain.to_string(),
        _ => format!("\\u{unit:04x}"),
    });
    format!("\"{}\"", String::from_iter(escaped))
}
