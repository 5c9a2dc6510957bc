//! What an error can tell a user beyond its message.

use std::error::Error;
use std::io;

/// An error that can be shown to a user. Only `cli` decides how.
pub trait Diagnostic: Error {
    /// The next step to take.
    fn hint(&self) -> Option<String> {
        None
    }

    /// The places in the user's files that led to it, innermost first.
    fn locations(&self) -> &[Location] {
        &[]
    }

    /// Whether the user's input is wrong, as opposed to a build, fetch or check that failed.
    fn is_bad_input(&self) -> bool {
        false
    }

    /// Whether a signal or the deadline has caused it.
    fn is_cancellation(&self) -> bool {
        std::iter::successors(self.source(), |&cause| cause.source()).any(Cancelled::is)
    }
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Cancelled;

impl Cancelled {
    /// Whether `error` is a cancellation, or an I/O error that carries one.
    pub fn is(error: &(dyn Error + 'static)) -> bool {
        let carried = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
        error.is::<Self>() || carried.is_some_and(|it| it.is::<Self>())
    }
}

impl Diagnostic for Cancelled {
    fn is_cancellation(&self) -> bool {
        true
    }
}

/// Not `ErrorKind::Interrupted`, which readers and writers would retry.
impl From<Cancelled> for io::Error {
    fn from(interrupted: Cancelled) -> Self {
        Self::other(interrupted)
    }
}

/// A place in a file, with the text of its line. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub text: String,
}

/// The candidate that `typed` is most likely a typo of.
pub fn nearest<S: AsRef<str>>(typed: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let fold = |text: &str| text.to_lowercase().replace('-', "_");
    let typed = fold(typed);
    let max_edits = (typed.chars().count() / 3).max(1);
    candidates
        .into_iter()
        .map(|candidate| {
            let folded = fold(candidate.as_ref());
            let shared = typed.chars().zip(folded.chars()).take_while(|(a, b)| a == b).count();
            (strsim::damerau_levenshtein(&typed, &folded), std::cmp::Reverse(shared), candidate)
        })
        .filter(|(edits, ..)| *edits <= max_edits)
        .min_by_key(|(edits, shared, _)| (*edits, *shared))
        .map(|(.., candidate)| candidate)
}

/// A hint for an unknown name: the nearest known name, or else the list of names.
pub fn did_you_mean<S: AsRef<str>>(typed: &str, plural: &str, known: &[S]) -> String {
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    match nearest(typed, &known) {
        Some(name) => format!("did you mean `{name}`?"),
        None if known.is_empty() => format!("there are no {plural}"),
        None => format!("the {plural} are: {}", known.join(", ")),
    }
}

/// As in `1 step` and `2 steps`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typo_gets_the_nearest_name_and_any_other_word_gets_the_list() {
        let known = ["final", "rocm_version"];
        assert_eq!(did_you_mean("fianl", "targets", &known), "did you mean `final`?");
        assert_eq!(did_you_mean("ROCM-VERSION", "targets", &known), "did you mean `rocm_version`?");
        assert_eq!(did_you_mean("x", "targets", &known), "the targets are: final, rocm_version");
    }
}
