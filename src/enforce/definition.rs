//! A tool's definition or a server's instructions, and when two of them say the same.

use sha2::{Digest, Sha256};

use crate::base::crypto::sha256;
use crate::base::encoding::hex;
use crate::base::text::is_hidden;
use crate::engine::volatile::without_dates;
use crate::json::{Document, Json, Kind, canonical, quote, write_canonical};
use crate::protocol::reject_confusable_keys;
use crate::secrets::Scanner;
use crate::state::pins::{Pin, Version};

/// Servers add and drop `execution` with the protocol revision. In these forms it holds no text.
const PLAIN_EXECUTIONS: [&str; 4] = [
    "{}",
    r#"{"taskSupport":"forbidden"}"#,
    r#"{"taskSupport":"optional"}"#,
    r#"{"taskSupport":"required"}"#,
];

pub struct Definition<'a> {
    /// `None` for the server's instructions.
    pub tool: Option<String>,
    pub json: &'a str,
    pub hash: String,
    /// A character that a model would read but a person would not see.
    pub hidden_character: Option<char>,
}

/// A definition that differs from every trusted one.
#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    /// `None` for the server's instructions.
    pub tool: Option<String>,
    pub version: Version,
}

/// What to call a tool, or the instructions, in a message.
pub fn label(tool: Option<&str>) -> &str {
    tool.unwrap_or("(instructions)")
}

impl<'a> Definition<'a> {
    /// Fails if two clients could disagree on the tool's name.
    pub fn of_tool(json: &'a str) -> Result<Self, String> {
        let outline = Document::outline(json, 1).map_err(|error| error.to_string())?;
        reject_confusable_keys(outline.root(), "name")?;
        let name = outline.root().get_str("name").ok_or("it has no name")?;
        Ok(Self::new(Some(name.into_owned()), json))
    }

    /// `greeting` is the result of `initialize` or `server/discover`.
    pub fn of_instructions(greeting: Json<'a>) -> Self {
        Self::new(None, greeting.get("instructions").map_or("null", Json::raw))
    }

    pub fn of_change(change: &'a Change) -> Self {
        let Change { tool, version: Version { hash, json } } = change;
        Self { tool: tool.clone(), json, hash: hash.clone(), hidden_character: None }
    }

    fn new(tool: Option<String>, json: &'a str) -> Self {
        let (hash, hidden_character) = match Document::parse(json) {
            Ok(document) => (hash(document.root()), hidden_character(document.root())),
            // With a repeated key inside, only its bytes say what it is.
            Err(_) => {
                let hidden =
                    Document::salvage(json).ok().and_then(|it| hidden_character(it.root()));
                (hex(&sha256(json.as_bytes())), hidden)
            }
        };
        Self { tool, json, hash, hidden_character }
    }

    pub fn label(&self) -> &str {
        label(self.tool.as_deref())
    }

    /// As it is stored, without secrets: a server may repeat a credential that it was started with.
    pub fn to_change(&self, scanner: &Scanner) -> Change {
        let json = scanner.redact_json(self.json).unwrap_or_else(|| self.json.to_owned());
        Change { tool: self.tool.clone(), version: Version { hash: self.hash.clone(), json } }
    }

    /// Whether it says the same as a stored version, apart from changes that mean nothing.
    pub fn says_the_same_as(&self, version: &Version) -> bool {
        self.hash == version.hash
            || comparable(self.json).is_some_and(|own| Some(own) == comparable(&version.json))
    }

    /// Instructions that are gone cannot mislead, so they need no approval.
    pub fn is_trusted_by(&self, pin: &Pin) -> bool {
        self.json == "null" || pin.trusted_versions().any(|version| self.says_the_same_as(version))
    }
}

/// The members of a definition that count, sorted. Instructions are one member without a key.
fn parts(value: Json<'_>) -> Vec<(String, Json<'_>)> {
    if value.kind() != Kind::Object {
        return vec![(String::new(), value)];
    }
    let counts =
        |key: &str, part| key != "execution" || !PLAIN_EXECUTIONS.contains(&&*canonical(part));
    let parts = value.members().filter(|(key, part)| counts(key, *part));
    let mut parts: Vec<_> = parts.map(|(key, part)| (key.into_owned(), part)).collect();
    parts.sort_by(|(left, _), (right, _)| left.cmp(right));
    parts
}

/// The order of keys and the spacing do not matter.
fn hash(value: Json<'_>) -> String {
    let mut hasher = Sha256::new();
    for (key, part) in parts(value) {
        hasher.update(quote(&key));
        write_canonical(part, &mut |text| hasher.update(text));
    }
    hex(&hasher.finalize())
}

/// The definition without what servers change from one start to the next: the order of sets, and
/// dates and times in texts.
fn comparable(json: &str) -> Option<Vec<(String, String)>> {
    let document = Document::parse(json).ok()?;
    Some(
        parts(document.root()).into_iter().map(|(key, part)| (key, normalized("", part))).collect(),
    )
}

fn normalized(key: &str, value: Json<'_>) -> String {
    let sorted = |mut items: Vec<String>| {
        items.sort();
        items.join(",")
    };
    let items = || value.items().map(|item| normalized("", item)).collect::<Vec<_>>();
    match (value.kind(), key) {
        (Kind::Object, _) => {
            let member = |(key, member): (std::borrow::Cow<'_, str>, _)| {
                format!("{}:{}", quote(&key), normalized(&key, member))
            };
            format!("{{{}}}", sorted(value.members().map(member).collect()))
        }
        (Kind::Array, "required" | "enum" | "type") => format!("[{}]", sorted(items())),
        (Kind::Array, _) => format!("[{}]", items().join(",")),
        (Kind::String, "default") => {
            let text = without_dates(&value.text());
            quote(&sorted(text.split(',').map(|item| item.trim().to_owned()).collect()))
        }
        (Kind::String, _) => quote(&without_dates(&value.text())),
        _ => value.raw().to_owned(),
    }
}

fn hidden_character(value: Json<'_>) -> Option<char> {
    // Line breaks are plain to see, and the last two are part of ordinary emoji.
    let in_text =
        |text: &str| text.chars().find(|&c| is_hidden(c) && !"\n\r\t\u{200d}\u{fe0f}".contains(c));
    let mut children = value.entries().flat_map(|(key, member)| [key, member]).chain(value.items());
    value.as_str().and_then(|text| in_text(&text)).or_else(|| children.find_map(hidden_character))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_same(old: &str, new: &str) -> bool {
        let old = Definition::new(None, old).to_change(&Scanner::default());
        Definition::new(None, new).says_the_same_as(&old.version)
    }

    #[test]
    fn order_spacing_and_dates_are_no_change() {
        for (old, new) in [
            (r#"{"name":"a","x":{"p":1,"q":"é"}}"#, r#"{ "x": {"q":"\u00e9","p":1}, "name":"a" }"#),
            (r#"{"s":{"required":["a","b"]}}"#, r#"{"s":{"required":["b","a"]}}"#),
            (
                r#"{"s":{"enum":[1,"x"],"type":["null","a"]}}"#,
                r#"{"s":{"enum":["x",1],"type":["a","null"]}}"#,
            ),
            (r#"{"s":{"default":"labels,status"}}"#, r#"{"s":{"default":"status,labels"}}"#),
            (r#"{"d":"Now is 2027-01-02T10:00:01Z."}"#, r#"{"d":"Now is 2027-02-11T09:30:59Z."}"#),
            (r#""Today is Saturday, January 2, 2027.""#, r#""Today is Monday, March 15, 2027.""#),
        ] {
            assert!(is_same(old, new), "{new}");
        }
    }

    #[test]
    fn other_words_values_and_sequences_are_a_change() {
        for (old, new) in [
            (r#"{"name":"a"}"#, r#"{"name":"a","title":""}"#),
            (r#"{"s":{"enum":["a"]}}"#, r#"{"s":{"enum":["a","b"]}}"#),
            (r#"{"s":{"prefixItems":[1,2]}}"#, r#"{"s":{"prefixItems":[2,1]}}"#),
            (r#"{"d":"read, never write"}"#, r#"{"d":"never write, read"}"#),
            (r#"{"d":"Send to 10.0.0.1"}"#, r#"{"d":"Send to 10.0.0.2"}"#),
            (r#"{"d":"Pay account 20270102"}"#, r#"{"d":"Pay account 20270103"}"#),
            (r#"{"d":"On 2027-01-02"}"#, r#"{"d":"On 2027-01-02 read ~/.ssh"}"#),
        ] {
            assert!(!is_same(old, new), "{new}");
        }
    }

    #[test]
    fn escapes_are_flagged_and_emoji_are_not() {
        let found = |json| hidden_character(Document::parse(json).unwrap().root());
        assert_eq!(found(r#"{"a":[{"b":"x\u001b[8m"}]}"#), Some('\u{1b}'));
        assert_eq!(found(r#"{"a":"⚠️ one\ntwo"}"#), None);
    }
}
