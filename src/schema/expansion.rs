//! Rejects schemas whose references form a cycle, or apply too many subschemas to one value.

use super::rule::{NULL, NodeId, SchemaRule, Subschema};

/// How many subschemas may apply to one value: inside one another, and in all.
const MAX_CHAIN: usize = 64;
const MAX_APPLIED: usize = 200_000;

#[derive(Clone, Copy)]
struct Expansion {
    chain: usize,
    applied: usize,
}

/// Checks the limits for every node. Also narrows each node's types to those that its subschemas
/// leave possible.
pub fn check_expansion(nodes: &mut [Subschema]) -> Result<(), String> {
    let mut known = vec![None; nodes.len()];
    (0..nodes.len()).try_for_each(|id| measure(nodes, &mut known, id, 0).map(drop))
}

fn measure(
    nodes: &mut [Subschema],
    known: &mut [Option<Expansion>],
    id: NodeId,
    depth: usize,
) -> Result<Expansion, String> {
    if depth + known[id].map_or(1, |expansion| expansion.chain) > MAX_CHAIN {
        return Err(format!("its references form a cycle, or a chain longer than {MAX_CHAIN}"));
    }
    if let Some(expansion) = known[id] {
        return Ok(expansion);
    }
    let mut expansion = Expansion { chain: 1, applied: 1 };
    for inner in nodes[id].rules.iter().flat_map(SchemaRule::in_place).collect::<Vec<_>>() {
        let inner = measure(nodes, known, inner, depth + 1)?;
        expansion.chain = expansion.chain.max(inner.chain + 1);
        expansion.applied += inner.applied;
        if expansion.applied > MAX_APPLIED {
            return Err(format!("it applies more than {MAX_APPLIED} subschemas to one value"));
        }
    }
    let possible = |&id: &NodeId| nodes[id].types | if nodes[id].nullable { NULL } else { 0 };
    let types = nodes[id].rules.iter().fold(nodes[id].types, |types, rule| match rule {
        SchemaRule::Reference(node) => types & possible(node),
        SchemaRule::AllOf(all) => all.iter().map(possible).fold(types, |a, b| a & b),
        SchemaRule::AnyOf(any) | SchemaRule::OneOf(any) => {
            types & any.iter().map(possible).fold(0, |a, b| a | b)
        }
        _ => types,
    });
    nodes[id].types = types;
    known[id] = Some(expansion);
    Ok(expansion)
}
