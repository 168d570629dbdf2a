//! Anchors, aliases and merges, and the limit on what they add.

use std::collections::HashSet;

use super::collection::{Parsed, Parser};
use super::cursor::is_blank;
use super::{MAX_ALIASED_BYTES, NODE_BYTES, Node, SourceError, Value};

impl<'t> Parser<'t> {
    pub fn anchor(&mut self) -> Parsed<Option<&'t str>> {
        if self.cursor.peek() != b'&' {
            return Ok(None);
        }
        let name = self.name()?;
        self.anchors.insert(name, None);
        Ok(Some(name))
    }

    pub fn remember(&mut self, name: &'t str, node: Node) -> Node {
        // If two anchors have the same name, the later one counts, even if it lies inside the
        // earlier.
        self.anchors.entry(name).or_default().get_or_insert_with(|| node.clone());
        node
    }

    /// The name after `&` or `*`.
    fn name(&mut self) -> Parsed<&'t str> {
        let start = self.cursor;
        self.cursor.at += 1;
        let name = self.cursor.take(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let next = self.cursor.peek();
        if name.is_empty() || !(is_blank(next) || b",]}".contains(&next)) {
            return Err(start.error(
                "quote a text that starts with `*` or `&`; an anchor's name has letters, digits, `-` and `_`",
            ));
        }
        Ok(name)
    }

    pub fn alias(&mut self) -> Parsed {
        let offset = self.cursor.at;
        let name = self.name()?;
        let cause = match self.anchors.get(name).cloned() {
            Some(Some(node)) => {
                self.charge(&node, self.depth)?;
                return Ok(Node { offset, ..node });
            }
            Some(None) => "this alias is inside the value that it stands for",
            None => "no anchor above has this name; if it is text that starts with `*`, quote it",
        };
        Err(SourceError::at(offset, cause))
    }

    /// Counts an aliased value against the limits, as if it were written out here.
    fn charge(&mut self, node: &Node, depth: usize) -> Parsed<()> {
        self.spend(node)?;
        match &node.value {
            Value::List(items) => {
                self.check_depth(depth)?;
                items.iter().try_for_each(|item| self.charge(item, depth + 1))
            }
            Value::Map(entries) => {
                self.check_depth(depth)?;
                let mut nodes = entries.iter().flat_map(|(key, value)| [key, value]);
                nodes.try_for_each(|node| self.charge(node, depth + 1))
            }
            Value::Plain(_) | Value::Quoted(_) => Ok(()),
        }
    }

    fn spend(&mut self, node: &Node) -> Parsed<()> {
        self.aliased_bytes += NODE_BYTES + node.text().len();
        if self.aliased_bytes > MAX_ALIASED_BYTES {
            let limit = MAX_ALIASED_BYTES >> 20;
            return Err(self
                .cursor
                .error(format!("aliases and merges expand past the limit of {limit} MiB")));
        }
        Ok(())
    }

    /// Builds a map. Refuses repeated keys, and replaces `<<` with the merged entries that the map
    /// lacks.
    pub fn map_of(&mut self, entries: Vec<(Node, Node)>) -> Parsed<Value> {
        let is_merge = |key: &Node| matches!(&key.value, Value::Plain(text) if &**text == "<<");
        let mut taken = HashSet::with_capacity(entries.len());
        if let Some((key, _)) = entries.iter().find(|(key, _)| !taken.insert(key.text())) {
            return Err(
                SourceError::at(key.offset, "this key is repeated; keep one").under_key(key.text())
            );
        }
        let Some(merge) = entries.iter().position(|(key, _)| is_merge(key)) else {
            return Ok(Value::Map(entries.into()));
        };
        let sources = match &entries[merge].1 {
            Node { value: Value::List(sources), .. } => sources,
            source => std::slice::from_ref(source),
        };
        let mut merged = entries[..merge].to_vec();
        for source in sources {
            let Value::Map(offered) = &source.value else {
                return Err(SourceError::at(source.offset, "`<<` merges a map, or a list of maps"));
            };
            for entry @ (key, _) in offered.iter() {
                self.spend(key)?;
                if taken.insert(key.text()) {
                    merged.push(entry.clone());
                }
            }
        }
        merged.extend_from_slice(&entries[merge + 1..]);
        Ok(Value::Map(merged.into()))
    }
}
