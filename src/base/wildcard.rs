//! Patterns for names, in which only `*` and `?` are special.

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub struct Wildcard(glob::Pattern);

impl Wildcard {
    pub fn new(pattern: &str) -> Self {
        let mut glob = String::with_capacity(pattern.len());
        for c in pattern.chars() {
            match c {
                '*' if glob.ends_with('*') => {}
                '[' | ']' => glob.extend(['[', c, ']']),
                _ => glob.push(c),
            }
        }
        // `glob` rejects only brackets and runs of stars, which the lines above have dealt with.
        Self(glob::Pattern::new(&glob).unwrap_or_default())
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }

    pub fn matches_ignoring_case(&self, name: &str) -> bool {
        self.0
            .matches_with(name, glob::MatchOptions { case_sensitive: false, ..Default::default() })
    }
}

impl From<String> for Wildcard {
    fn from(pattern: String) -> Self {
        Self::new(&pattern)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_are_literal_and_stars_cross_slashes() {
        assert!(Wildcard::new("get[0]**_?").matches("get[0]/a_b"));
        assert!(!Wildcard::new("get[0]*").matches("get0"));
    }
}
