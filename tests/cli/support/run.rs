//! A finished command, and assertions on it.

use std::collections::BTreeSet;

use serde_json::Value;

#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// Each of `parts` is somewhere in the output.
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        for part in parts {
            assert!(
                self.stdout.contains(part) || self.stderr.contains(part),
                "no `{part}` in:\n{}\n{}",
                self.stdout,
                self.stderr
            );
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self:#?}"))
    }

    pub fn tree(&self) -> String {
        self.json()["targets"][0]["tree"].as_str().unwrap().to_owned()
    }

    /// The names of the steps with this outcome, sorted.
    pub fn steps(&self, outcome: &str) -> Vec<String> {
        let json = self.json();
        let steps = json["steps"].as_array().unwrap().iter();
        let names = steps
            .filter(|step| step["outcome"] == outcome)
            .map(|step| step["name"].as_str().unwrap().to_owned());
        Vec::from_iter(BTreeSet::from_iter(names))
    }

    #[track_caller]
    pub fn built(self, names: &[&str]) -> Self {
        assert_eq!(self.steps("built"), names, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn warns(self, count: usize) -> Self {
        assert_eq!(self.stderr.matches("warning:").count(), count, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn substituted(self, names: &[&str]) -> Self {
        assert_eq!(self.steps("substituted"), names, "{}", self.stderr);
        self
    }
}
