//! A client's request, and the part of it that the engine judges.

use std::borrow::Cow;

use crate::enforce::Run;
use crate::facts::{Operation, Request};
use crate::json::{Document, Edits, Json, Kind};
use crate::protocol::{RequestId, meta};

/// The protocol advises 128. A name far beyond that would only fill our tables.
const MAX_NAME_BYTES: usize = 1024;
/// These members of `params` steer the protocol, and differ between two tries of one request.
const PROTOCOL_MEMBERS: [&str; 3] = ["_meta", "requestState", "inputResponses"];

pub struct ClientRequest<'a> {
    pub id: RequestId,
    pub method: Cow<'a, str>,
    /// The whole message.
    pub text: &'a str,
    pub root: Json<'a>,
    pub params: Json<'a>,
}

impl<'a> ClientRequest<'a> {
    pub fn meta(&self, key: &str) -> Option<Json<'a>> {
        self.params.find(&["_meta", key])
    }

    pub fn is_modern(&self) -> bool {
        self.meta(meta::PROTOCOL_VERSION).is_some()
    }
}

/// What a request asks for, in the engine's terms.
pub struct Subject<'a> {
    pub operation: Operation,
    /// Of the tool or the prompt.
    pub name: Cow<'a, str>,
    arguments: Arguments<'a>,
    traceparent: Option<Cow<'a, str>>,
}

enum Arguments<'a> {
    Given(Json<'a>),
    /// Put together from the members of `params` that matter.
    Made(Document<'static>),
}

impl Arguments<'_> {
    fn parse(text: String) -> Result<Self, String> {
        Document::parse(text).map(Self::Made).map_err(|error| error.to_string())
    }

    /// `uris` is one URI, or a list of them.
    fn of_uris(uris: Json<'_>) -> Result<Self, String> {
        let mut texts = uris.items().chain([uris]).filter_map(Json::as_str);
        // A URL parser drops control characters, and so could read `fi\tle:` as `file:`.
        if texts.any(|text| text.contains(char::is_control)) {
            return Err(
                "a URI may hold no control character; write it with a percent escape".into()
            );
        }
        Self::parse(format!(r#"{{"uri":{}}}"#, uris.raw()))
    }
}

impl<'a> Subject<'a> {
    /// The error says what is malformed.
    pub fn of(method: &str, params: Json<'a>) -> Result<Self, String> {
        let given = |value: &Json<'_>| value.kind() != Kind::Null;
        let (mut operation, mut name) = (Operation::of_client_method(method), "".into());
        // Without a URI it reads nothing, and a 2026-07-28 server must be able to call it unknown.
        if method == "resources/subscribe"
            && params.kind() == Kind::Object
            && params.get("uri").is_none()
        {
            operation = Operation::Unknown;
        }
        let arguments = match operation {
            Operation::CallTool | Operation::GetPrompt => {
                let given_name = params.get_str("name").filter(|name| name.len() <= MAX_NAME_BYTES);
                name = given_name.ok_or_else(|| {
                    format!(
                        "{method} needs params.name, a string of at most {MAX_NAME_BYTES} bytes"
                    )
                })?;
                let arguments = params.get("arguments").filter(given).unwrap_or(Json::EMPTY_OBJECT);
                if arguments.kind() != Kind::Object {
                    return Err("params.arguments must be an object".into());
                }
                Arguments::Given(arguments)
            }
            Operation::ReadResource => {
                let uri = params.get("uri").filter(|uri| uri.kind() == Kind::String);
                Arguments::of_uris(uri.ok_or("params.uri must be a string")?)?
            }
            Operation::Passive => match subscribed_uris(method, params)? {
                Some(uris) => {
                    operation = Operation::ReadResource;
                    Arguments::of_uris(uris)?
                }
                None => Arguments::Given(Json::EMPTY_OBJECT),
            },
            _ if params.kind() != Kind::Object => {
                Arguments::parse(format!(r#"{{"params":{}}}"#, params.raw()))?
            }
            _ => {
                let mut edits = Edits::new(params);
                edits.retain_members(params, |key| !PROTOCOL_MEMBERS.contains(&key));
                Arguments::parse(edits.apply())?
            }
        };
        let traceparent = params.find(&["_meta", "traceparent"]).and_then(Json::as_str);
        Ok(Self { operation, name, arguments, traceparent })
    }

    pub fn to_request<'r>(&'r self, method: &'r str, run: &'r Run) -> Request<'r> {
        Request {
            caller: &run.caller,
            run: &run.id,
            operation: self.operation,
            method,
            name: &self.name,
            arguments: match &self.arguments {
                Arguments::Given(arguments) => *arguments,
                Arguments::Made(document) => document.root(),
            },
            traceparent: self.traceparent.as_deref(),
        }
    }
}

/// In 2026-07-28, `subscriptions/listen` does the work of `resources/subscribe`.
fn subscribed_uris<'a>(method: &str, params: Json<'a>) -> Result<Option<Json<'a>>, String> {
    const KEY: &str = "resourceSubscriptions";
    let Some(filter) = params.get("notifications").filter(|_| method == "subscriptions/listen")
    else {
        return Ok(None);
    };
    let uris = filter.get(KEY).filter(|uris| uris.kind() != Kind::Null);
    let is_list = |uris: Json<'_>| {
        uris.kind() == Kind::Array && uris.items().all(|it| it.kind() == Kind::String)
    };
    let is_misspelt =
        filter.members().any(|(key, _)| key != KEY && crate::facts::names::same_key(&key, KEY));
    if is_misspelt || !uris.is_none_or(is_list) {
        return Err(format!(
            "params.notifications.{KEY} must be spelt so, and be a list of strings"
        ));
    }
    Ok(uris.filter(|uris| uris.items().next().is_some()))
}
