//! The harness's rules for the names in references.

const MAX_NAME_LEN: usize = 255;

/// Sanitizes an image's name, which is only displayed. Returns `None` if the result is empty.
pub fn sanitize_display_name(input: &str) -> Option<String> {
    let name = extract_base_name(input);
    let name = truncate_name(trim_whitespace(&name), char::len_utf16);
    (!name.is_empty()).then(|| name.to_owned())
}

/// Sanitizes a file's name so that it is a valid path component on every platform.
pub fn sanitize_file_name(input: &str) -> String {
    let name = extract_base_name(input).replace(['<', '>', ':', '"', '|', '?', '*'], "_");
    let mut name = apply_file_name_rules(&name);
    // Truncating or stripping a dot can expose a trailing space or a device name, so iterate to a fixed point.
    while let next = apply_file_name_rules(&name)
        && next != name
    {
        name = next;
    }
    if name.is_empty() { "file".to_owned() } else { name }
}

fn apply_file_name_rules(name: &str) -> String {
    let name = trim_whitespace(name).trim_end_matches(|c| c == '.' || is_js_whitespace(c));
    let name = if is_windows_device_name(name) { format!("_{name}") } else { name.to_owned() };
    truncate_name(&name, char::len_utf8).to_owned()
}

fn is_windows_device_name(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().trim_end_matches(' ');
    matches!(
        stem.to_ascii_lowercase().as_bytes(),
        b"con" | b"prn" | b"aux" | b"nul" | [b'c', b'o', b'm', b'1'..=b'9'] | [b'l', b'p', b't', b'1'..=b'9']
    )
}

fn extract_base_name(path: &str) -> String {
    path.rsplit(['/', '\\']).next().unwrap_or_default().replace(|c: char| c.is_ascii_control(), "")
}

/// Equivalent to JavaScript's `String.prototype.trim`.
fn trim_whitespace(text: &str) -> &str {
    text.trim_matches(is_js_whitespace)
}

fn is_js_whitespace(c: char) -> bool {
    (c.is_whitespace() && c != '\u{85}') || c == '\u{feff}'
}

/// Truncates `text` at a character boundary to [`MAX_NAME_LEN`] code units, as counted by `measure_char`.
fn truncate_name(text: &str, measure_char: fn(char) -> usize) -> &str {
    let mut length = 0;
    let end = text.find(|c| {
        length += measure_char(c);
        length > MAX_NAME_LEN
    });
    &text[..end.unwrap_or(text.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn display_name_is_truncated_at_a_character_boundary() {
        assert_eq!(sanitize_display_name(&"😀".repeat(200)), Some("😀".repeat(127)));
        assert_eq!(sanitize_display_name("C:\\photos\\ a\u{7}.png ").as_deref(), Some("a.png"));
        assert_eq!(sanitize_display_name("directory/ "), None);
    }

    #[test]
    fn file_name_sanitization_is_idempotent() {
        let exposed_by_truncation = format!("nul{}x", " ".repeat(300));
        for (input, expected) in
            [("a?. .", "a_"), ("Com1.txt", "_Com1.txt"), (&exposed_by_truncation, "_nul"), ("..", "file")]
        {
            assert_eq!(sanitize_file_name(input), expected);
            assert_eq!(sanitize_file_name(expected), expected);
        }
    }
}
