//! Walks a call's arguments, at any depth.

use std::borrow::Cow;
use std::cell::Cell;

use super::model::ItemKind;
use super::names::{Rank, Role, folded, key_meaning};
use crate::json::{Json, Kind};

/// How many members of an object are searched for the keys beside an argument.
const MAX_NEIGHBOURS: usize = 64;

/// A member that may hold text: a string, a number, a list, or an object whose keys are paths.
pub struct Argument<'w, 'a> {
    pub key: Cow<'a, str>,
    pub role: Role,
    pub rank: Option<Rank>,
    pub value: Json<'a>,
    /// The object that it is a member of.
    pub parent: Json<'a>,
    /// How many objects lie above that one.
    pub depth: usize,
    /// How many of that object's members have been taken for commands.
    pub commands: &'w Cell<usize>,
}

type Visit<'v, T> = &'v mut dyn FnMut(T) -> Result<(), String>;

impl<'a> Argument<'_, 'a> {
    /// Visits the string, the object's keys, or each string in the list and in its lists.
    pub fn each_text(&self, visit: Visit<'_, Json<'a>>) -> Result<(), String> {
        match self.value.kind() {
            Kind::Object => self.value.entries().try_for_each(|(key, _)| visit(key)),
            _ => each_string(self.value, visit),
        }
    }

    pub fn has_text(&self) -> bool {
        self.each_text(&mut |_| Err(String::new())).is_err()
    }

    /// The keys beside it, without their case style.
    pub fn other_keys(&self) -> impl Iterator<Item = String> + Clone {
        let keys = self.parent.members().take(MAX_NEIGHBOURS).map(|(key, _)| key);
        keys.filter(|key| *key != self.key).map(|key| folded(&key))
    }
}

fn each_string<'a>(value: Json<'a>, visit: Visit<'_, Json<'a>>) -> Result<(), String> {
    if value.kind() == Kind::String {
        return visit(value);
    }
    value.items().try_for_each(|item| each_string(item, visit))
}

/// Visits each [`Argument`] until one fails.
pub fn each_argument<'a>(
    arguments: Json<'a>,
    visit: &mut dyn FnMut(&Argument<'_, 'a>) -> Result<(), String>,
) -> Result<(), String> {
    walk(arguments, 0, false, visit)
}

fn walk<'a>(
    parent: Json<'a>,
    depth: usize,
    is_file_map: bool,
    visit: &mut dyn FnMut(&Argument<'_, 'a>) -> Result<(), String>,
) -> Result<(), String> {
    if parent.kind() != Kind::Object {
        return parent.items().try_for_each(|item| walk(item, depth, false, visit));
    }
    let commands = &Cell::new(0);
    for (key, value) in parent.members() {
        let kind = value.kind();
        if matches!(kind, Kind::Null | Kind::Bool) {
            continue;
        }
        let (role, rank) = key_meaning(&key);
        let maps_files = kind == Kind::Object
            && matches!(role, Role::Holds(ItemKind::Path, _))
            && is_map_of_files(&key, value);
        let is_content = is_file_map && is_file_name(&key);
        if !is_content && (maps_files || kind != Kind::Object) {
            visit(&Argument { key, role, rank, value, parent, depth, commands })?;
        }
        if matches!(kind, Kind::Array | Kind::Object) {
            walk(value, depth + 1, maps_files, visit)?;
        }
    }
    Ok(())
}

fn is_file_name(key: &str) -> bool {
    key.contains(['/', '\\', '.'])
}

/// True of `files: {"src/a.rs": "its content"}`, but not of `files: {include: […]}`, nor of the
/// `paths` of an API description or a tsconfig.
fn is_map_of_files(key: &str, map: Json<'_>) -> bool {
    let is_files = folded(key).ends_with("files");
    let is_content = |value: Json<'_>| is_files || value.kind() == Kind::String;
    key.ends_with(['s', 'S'])
        && map.members().any(|(name, value)| is_file_name(&name) && is_content(value))
}
