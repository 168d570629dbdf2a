//! The keywords of JSON Schema, and which of them hold schemas.

use crate::base::text::did_you_mean;
use crate::json::Json;

/// The known keywords. Those in `MAPS` hold a map of schemas, those in `SCHEMAS` a schema or a list
/// of them, and those in `OTHERS` no schema.
const MAPS: &str = "properties patternProperties dependentSchemas dependencies $defs definitions";
const SCHEMAS: &str = "additionalProperties unevaluatedProperties propertyNames items prefixItems \
    additionalItems unevaluatedItems contains allOf anyOf oneOf not if then else contentSchema";
const OTHERS: &str = "type enum const required dependentRequired minimum maximum exclusiveMinimum \
    exclusiveMaximum multipleOf minLength maxLength pattern minItems maxItems uniqueItems \
    minContains maxContains minProperties maxProperties nullable format title description default \
    examples deprecated readOnly writeOnly contentEncoding contentMediaType $schema $id $ref \
    $anchor $dynamicRef $dynamicAnchor $comment";

fn is_among(list: &str, keyword: &str) -> bool {
    list.contains(keyword) && list.split(' ').any(|known| known == keyword)
}

pub fn subschemas<'a>(keyword: &str, value: Json<'a>) -> impl Iterator<Item = Json<'a>> {
    let map = is_among(MAPS, keyword).then(|| value.entries().map(|(_, schema)| schema));
    let list = is_among(SCHEMAS, keyword).then(|| value.items().chain([value]));
    map.into_iter().flatten().chain(list.into_iter().flatten())
}

/// Fails on an unknown keyword. JSON Schema ignores those, so a typo in a policy would silently
/// drop a limit.
pub fn require_known_keywords(schema: Json<'_>) -> Result<(), String> {
    let lists = [MAPS, SCHEMAS, OTHERS];
    for (keyword, value) in schema.members() {
        subschemas(&keyword, value).try_for_each(require_known_keywords)?;
        if !lists.iter().any(|list| is_among(list, &keyword)) && !keyword.starts_with("x-") {
            let hint = did_you_mean(&keyword, lists.into_iter().flat_map(|list| list.split(' ')));
            return Err(format!(
                "`{keyword}` is no keyword of JSON Schema (arguments are named under `properties`){hint}"
            ));
        }
    }
    Ok(())
}
