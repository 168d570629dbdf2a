//! Turns a remote entry into a stdio entry and a profile. The settings do not go on the command
//! line, which other users can read.
//!
//! Credentials, and values with the client's variables in them, stay in the client's file, in
//! the entry's `env`. The rest goes into the profile, where `login` finds it too.

use super::entry::{ServerEntry, short_hash};
use super::text_of;
use crate::base::text::shell_quote;
use crate::base::{Context, Error, Result};
use crate::config::{Format, Profile, Source, file_text, is_credential};
use crate::json::{Document, Json, quote};
use crate::syntax::jsonc::{self, Editor};

const VARIABLE_PREFIX: &str = "MCP_GUARDIAN_";
/// Sign-in settings that only the client can use: two of Claude Code, and one of Cursor.
const CLIENT_LOGINS: &[&str] = &["oauth", "headersHelper", "auth"];

impl<'a> ServerEntry<'a> {
    /// Adds `--profile` to `args`, and returns the profile's text.
    pub fn wrap_remote(
        &mut self,
        id: &str,
        args: &mut Vec<String>,
        said: &mut String,
    ) -> Result<String> {
        let kind = self.value.get_str("type");
        let transport = match kind.as_deref() {
            Some("sse") => "sse",
            None | Some("http" | "streamable-http" | "streamableHttp") => "http",
            Some("stdio") => return Err(Error::new("it has no `command`")),
            Some(other) => return Err(Error::new(format!("its type `{other}` is not supported"))),
        };
        let url =
            self.value.get("url").ok_or_else(|| Error::new("it has no `command` or `url`"))?;
        if let Some(key) = CLIENT_LOGINS.iter().find(|key| self.value.get(key).is_some()) {
            return Err(Error::new(format!(
                "its `{key}` is for the client alone; give the server a profile with an `auth` block, and start it with `run --profile`"
            )));
        }
        let mut variables: Vec<(String, &str)> = Vec::new();
        let mut carry = |name: String, value: Json<'a>| {
            let mut name = name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let text = value.as_str().unwrap_or_default();
            // The URL goes into the profile, where `login` needs it, unless it holds a variable.
            if !text.contains("${") && (name == "URL" || !is_credential(&name, &text)) {
                return value.raw().to_owned();
            }
            name.insert_str(0, VARIABLE_PREFIX);
            while variables.iter().any(|(taken, _)| *taken == name) {
                name.push('_');
            }
            variables.push((name.clone(), value.raw()));
            quote(&format!("${{env:{name}}}"))
        };
        let url = carry("url".into(), url);
        let mut headers = Editor::new("{}");
        for (name, value) in self.value.get("headers").into_iter().flat_map(Json::members) {
            headers.set(&[], &name, &carry(format!("header_{name}"), value));
        }
        let text = format!(
            "{{\n  \"name\": {},\n  \"wrapped\": true,\n  \"upstream\": {{\n    \"transport\": \"{transport}\",\n    \"url\": {url},\n    \"headers\": {}\n  }}\n}}\n",
            quote(id),
            headers.text
        );
        let (name, text) = self.place_profile(id, text, &url)?;
        let path = self.home.profiles_dir().join(format!("{name}.json"));
        Source::parse(&text, "its profile", Format::Json)
            .and_then(|source| Profile::read(source, &path))
            .context(|| "the guardian could not reach it")?;
        args.extend([quote("--profile"), quote(&text_of(&path)?)]);
        if !variables.iter().any(|(name, _)| name.contains("HEADER")) {
            *said += &format!(
                "; if it needs a sign-in, run `mcp-guardian login {}`",
                shell_quote(&name)
            );
        }
        self.editor.replace(&[], "type", "\"stdio\"");
        self.editor.set(&[], "command", "null");
        self.editor.set(&[], "args", "[]");
        for (name, raw) in &variables {
            self.set_variable(name, raw);
        }
        for key in ["url", "headers"] {
            self.editor.remove(&[], key);
        }
        self.staged.profiles.insert(name + ".json", text.clone());
        Ok(text)
    }

    /// Chooses the profile's name and text, without overwriting another profile. A server with the
    /// same name but another URL gets its own state directory, so that neither is sent the other's
    /// token.
    fn place_profile(&self, id: &str, text: String, url: &str) -> Result<(String, String)> {
        let existing = |name: &str, end: &str| {
            let file = format!("{name}.{end}");
            let path = self.home.profiles_dir().join(&file);
            let on_disk = || path.exists().then(|| file_text(&path).unwrap_or_default());
            self.staged.profiles.get(&file).cloned().or_else(on_disk)
        };
        let namesake = ["json", "yml", "yaml"].iter().find_map(|end| existing(id, end));
        let Some(namesake) = namesake.filter(|namesake| *namesake != text) else {
            return Ok((id.to_owned(), text));
        };
        let mut profile = Editor::new(&text);
        if !namesake.contains(url) {
            let state = self.home.state_root().join(format!("{id}-{}", short_hash(url)));
            profile.set(&[], "stateDir", &quote(&text_of(&state)?));
        }
        let mut name = format!("{id}-{}", short_hash(&text));
        while existing(&name, "json").is_some_and(|other| other != profile.text) {
            name.push('_');
        }
        Ok((name, profile.text))
    }

    /// Rebuilds the entry from its profile, and returns the variables that it no longer needs.
    pub fn unwrap_remote(&mut self, profile: &str) -> Result<Vec<String>> {
        let profile: Document = jsonc::parse(profile).context(|| "its profile cannot be read")?;
        let upstream = profile.root().get("upstream").unwrap_or(Json::EMPTY_OBJECT);
        let unknown = || Error::new("its profile has settings that the client's file cannot hold");
        if profile.root().get("auth").is_some() || upstream.get("tls").is_some() {
            return Err(unknown());
        }
        let (entry, mut variables) = (self.value, Vec::new());
        let mut fetch = |value: Json<'_>| {
            let text = value.as_str().ok_or_else(unknown)?;
            if !text.contains("${") {
                return Ok(value.raw().to_owned());
            }
            let name = text.strip_prefix("${env:").and_then(|name| name.strip_suffix('}'));
            let given = name.and_then(|name| entry.find(&["env", name])).ok_or_else(unknown)?;
            variables.extend(name.map(str::to_owned));
            Ok::<_, Error>(given.raw().to_owned())
        };
        self.editor.replace(&[], "type", upstream.get("transport").map_or("\"http\"", Json::raw));
        self.editor.set(&[], "url", &fetch(upstream.get("url").ok_or_else(unknown)?)?);
        let mut headers = Editor::new("{}");
        for (name, value) in upstream.get("headers").into_iter().flat_map(Json::members) {
            headers.set(&[], &name, &fetch(value)?);
        }
        if !headers.splices.is_empty() {
            self.editor.set(&[], "headers", &headers.text);
        }
        for key in ["command", "args"] {
            self.editor.remove(&[], key);
        }
        Ok(variables)
    }
}
