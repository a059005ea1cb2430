//! Parses the harness's configuration dialect, YAML 1.2 with a `!!js` tag, into JSON values.

use std::io;

use saphyr::{Scalar, ScalarStyle, Yaml, YamlLoader};
use serde_json::{Value, json};

use super::expression::EXPRESSION_KEY;
use crate::history::create_data_error;

/// An empty document is null.
pub(super) fn parse_yaml(text: &str) -> io::Result<Value> {
    let mut loader = YamlLoader::<Yaml>::default();
    // Parsing a scalar would drop its `!!js` tag.
    loader.early_parse(false);
    saphyr_parser::Parser::new_from_str(text).load(&mut loader, true).map_err(create_data_error)?;
    if let Some(error) = loader.error() {
        return Err(create_data_error(error.clone()));
    }
    match &loader.into_documents()[..] {
        [] => Ok(Value::Null),
        [document] => Ok(to_json(document)),
        documents => Err(create_data_error(format!("it has {} YAML documents, expected 1", documents.len()))),
    }
}

fn to_json(node: &Yaml) -> Value {
    match node {
        Yaml::Representation(source, _, Some(tag)) if tag.suffix == "js" => json!({ EXPRESSION_KEY: source }),
        Yaml::Representation(text, ScalarStyle::Plain, None) if text.is_empty() => Value::Null,
        Yaml::Representation(text, ScalarStyle::Plain, None) => match Scalar::parse_from_cow(text.clone()) {
            Scalar::Null => Value::Null,
            Scalar::Boolean(flag) => json!(flag),
            Scalar::Integer(number) => json!(number),
            Scalar::FloatingPoint(number) => json!(number.0),
            Scalar::String(text) => json!(text),
        },
        Yaml::Representation(text, ..) => json!(text),
        Yaml::Sequence(nodes) => nodes.iter().map(to_json).collect(),
        Yaml::Mapping(pairs) => {
            let to_key = |node| match to_json(node) {
                Value::String(key) => key,
                key => key.to_string(),
            };
            pairs.iter().map(|(key, value)| (to_key(key), to_json(value))).collect()
        }
        Yaml::Tagged(_, node) => to_json(node),
        _ => Value::Null,
    }
}
