//! The workflows that `rdrv ci github` writes.

const BUILD: &str = include_str!("github/rdrv-build.yml");
const ROUND_CALL: &str = include_str!("github/round-call.txt");

/// GitHub's limit for one matrix.
pub const MAX_JOBS: usize = 256;

/// Each path with its text. A matrix cannot wait for a part of itself, so jobs run in rounds.
pub fn files(rounds: usize) -> Vec<(&'static str, String)> {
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
    vec![
        (".github/actions/rdrv-runner/action.yml", include_str!("github/action.yml").to_owned()),
        (".github/workflows/nightly.yml", include_str!("github/nightly.yml").to_owned()),
        (".github/workflows/release.yml", include_str!("github/release.yml").to_owned()),
        (".github/workflows/rdrv-build.yml", build),
        (".github/workflows/rdrv-round.yml", include_str!("github/rdrv-round.yml").to_owned()),
    ]
}
