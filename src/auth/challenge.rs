//! The Bearer challenge of a `WWW-Authenticate` header (RFC 9110 section 11, RFC 6750).

use super::excerpt::excerpt_suffix;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Challenge {
    pub error: String,
    pub description: String,
    /// Words that are separated by spaces.
    pub scope: String,
    pub resource_metadata: String,
}

impl Challenge {
    /// Parses the header, skipping other schemes and malformed parts. If a parameter is repeated,
    /// the first value counts.
    pub fn parse(header: &str) -> Self {
        let mut challenge = Self::default();
        let mut is_bearer = false;
        let mut rest = header;
        loop {
            rest = rest.trim_start_matches([' ', '\t', ',']);
            if rest.is_empty() {
                return challenge;
            }
            let (name, after) = split_before(rest, &[' ', '\t', ',', '=']);
            let Some(after) = after.trim_start_matches([' ', '\t']).strip_prefix('=') else {
                is_bearer = name.eq_ignore_ascii_case("bearer");
                rest = after;
                continue;
            };
            let value;
            (value, rest) = take_value(after.trim_start_matches([' ', '\t']));
            let slot = match name.to_ascii_lowercase().as_str() {
                "error" => &mut challenge.error,
                "error_description" => &mut challenge.description,
                "scope" => &mut challenge.scope,
                "resource_metadata" => &mut challenge.resource_metadata,
                _ => continue,
            };
            if is_bearer && slot.is_empty() {
                *slot = value;
            }
        }
    }

    pub fn wants_more_scope(&self) -> bool {
        self.error == "insufficient_scope"
    }

    /// Returns the server's explanation for an error message, after a colon and with `token`
    /// redacted. It is empty if the server gave none.
    pub(super) fn explanation(&self, token: &str) -> String {
        let mut words = format!("{} {}", self.error, self.description);
        if self.wants_more_scope() && !self.scope.is_empty() {
            words = format!("it wants the scope `{}`, {words}", self.scope);
        }
        excerpt_suffix(&words, &[token])
    }
}

fn split_before<'t>(text: &'t str, ends: &[char]) -> (&'t str, &'t str) {
    text.split_at(text.find(ends).unwrap_or(text.len()))
}

fn take_value(text: &str) -> (String, &str) {
    let Some(inside) = text.strip_prefix('"') else {
        let (value, rest) = split_before(text, &[' ', '\t', ',']);
        return (value.to_owned(), rest);
    };
    let mut value = String::new();
    let mut characters = inside.chars();
    while let Some(c) = characters.next() {
        match c {
            '"' => break,
            '\\' => value.extend(characters.next()),
            _ => value.push(c),
        }
    }
    (value, characters.as_str())
}

/// Limits how far a server can make our scope list grow. Real lists have some dozens of words.
const MAX_SCOPES: usize = 256;

/// Joins scope lists in order, without duplicates and without words that RFC 6749 does not allow.
pub fn scope_union(lists: &[&str]) -> String {
    let is_valid =
        |word: &&str| word.bytes().all(|b| b.is_ascii_graphic() && !b"\"\\".contains(&b));
    let mut words = Vec::new();
    for word in lists.iter().flat_map(|list| list.split_whitespace()).filter(is_valid) {
        if words.len() < MAX_SCOPES && !words.contains(&word) {
            words.push(word);
        }
    }
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bearer_challenge_is_read() {
        let challenge = Challenge::parse(
            r#"Negotiate YWJj==, Basic realm="Bearer scope=\"no\", x", scope=no, bEARER
            Error = invalid_token,scope="a \"b\"", resource_metadata=https://a.test/m?x=1, DPoP scope=no"#
                .replace('\n', "")
                .as_str(),
        );
        assert_eq!(challenge.error, "invalid_token");
        assert_eq!(challenge.scope, r#"a "b""#);
        assert_eq!(challenge.resource_metadata, "https://a.test/m?x=1");
        assert_eq!(Challenge::parse("Basic scope=\"a\""), Challenge::default());
    }

    #[test]
    fn a_union_keeps_order_and_drops_what_is_no_scope() {
        assert_eq!(scope_union(&["b a", " a  c \x1b[2J \"d\""]), "b a c");
    }
}
