//! Evaluates the `!!js` expressions that need no JavaScript engine: a string literal, `process.env.NAME`,
//! and `dshHomePath` or `dshPath` of those.

use std::path::Path;

use serde_json::Value;

/// An expression is an object with this key, as in the harness's loader, so a JSON file may hold one too.
pub(super) const EXPRESSION_KEY: &str = "__jsExpr";
const MAX_CALL_DEPTH: usize = 8;

pub(super) fn is_expression(value: &Value) -> bool {
    value[EXPRESSION_KEY].is_string()
}

/// Replaces the expressions in `value`. Returns `None` if one is not supported or its variable is unset.
pub(super) fn evaluate_value(value: &Value, home: &Path) -> Option<Value> {
    if let Some(source) = value[EXPRESSION_KEY].as_str() {
        let mut parser = Parser { remainder: source, home };
        let text = parser.parse_expression(0)?;
        return matches!(parser.remainder.trim(), "" | ";").then_some(text.into());
    }
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| Some((key.clone(), evaluate_value(field, home)?))).collect()
        }
        _ => Some(value.clone()),
    }
}

/// Evaluates `config[key]`. Returns `None` also if `config` itself is an expression.
pub(super) fn evaluate_field(config: &Value, key: &str, home: &Path) -> Option<Value> {
    if is_expression(config) { None } else { evaluate_value(&config[key], home) }
}

struct Parser<'a> {
    remainder: &'a str,
    home: &'a Path,
}

impl Parser<'_> {
    fn consume_token(&mut self, token: &str) -> bool {
        self.remainder.trim_start().strip_prefix(token).map(|remainder| self.remainder = remainder).is_some()
    }

    fn parse_expression(&mut self, depth: usize) -> Option<String> {
        if self.consume_token("process.env.") {
            let is_name_character = |character: char| character.is_ascii_alphanumeric() || character == '_';
            let remainder = self.remainder.trim_start_matches(is_name_character);
            let name = self.remainder.strip_suffix(remainder)?;
            self.remainder = remainder;
            // An unset variable may be set in the harness's process.
            return std::env::var(name).ok();
        }
        // The first argument of `dshPath` is a category, which is also the name of a directory in the home.
        if depth < MAX_CALL_DEPTH && (self.consume_token("dshHomePath(") || self.consume_token("dshPath(")) {
            return self.parse_path_arguments(depth + 1);
        }
        self.parse_string_literal()
    }

    fn parse_path_arguments(&mut self, depth: usize) -> Option<String> {
        let mut path = self.home.to_owned();
        while !self.consume_token(")") {
            // Node's `join` does not restart at a leading separator.
            path.push(self.parse_expression(depth)?.trim_start_matches(std::path::is_separator));
            if !self.consume_token(",") && !self.remainder.trim_start().starts_with(')') {
                return None;
            }
        }
        path.into_os_string().into_string().ok()
    }

    fn parse_string_literal(&mut self) -> Option<String> {
        let mut characters = self.remainder.trim_start().chars();
        let quote = characters.next().filter(|quote| "'\"`".contains(*quote))?;
        let mut text = String::new();
        loop {
            match characters.next()? {
                '\\' => text.push(characters.next().filter(|escaped| "\\/'\"`".contains(*escaped))?),
                '$' if quote == '`' => return None,
                character if character == quote => break,
                character => text.push(character),
            }
        }
        self.remainder = characters.as_str();
        Some(text)
    }
}
