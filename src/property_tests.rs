//! Seeded property tests of the functions that turn a caller's strings into paths.

use crate::names::{sanitize_display_name, sanitize_file_name};
use crate::reference::Digest;

const CASE_COUNT: usize = 2000;

/// A linear congruential generator with a fixed seed.
struct Random {
    state: u32,
}

impl Random {
    fn new() -> Self {
        Self { state: 1 }
    }

    /// Returns an integer in `0..limit`.
    fn next_index(&mut self, limit: usize) -> usize {
        self.state = self.state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (self.state >> 8) as usize % limit
    }

    /// Concatenates tokens that the sanitizers treat specially, some repeated up to the length limit.
    fn generate_name(&mut self) -> String {
        const TOKENS: [&str; 18] = [
            "a", ".", " ", "/", "\\", ":", "?", "\0", "\n", "\u{85}", "\u{feff}", "é", "😀", "con", "NUL",
            "lpt1", ".tar.gz", "..",
        ];
        let token_count = self.next_index(8);
        let generate_run = |_| {
            let repeat_count = [1, 1, 1, 2, 126, 252][self.next_index(6)];
            TOKENS[self.next_index(TOKENS.len())].repeat(repeat_count)
        };
        (0..token_count).map(generate_run).collect()
    }
}

#[test]
fn sanitized_file_name_is_a_stable_path_segment() {
    let mut random = Random::new();
    for _ in 0..CASE_COUNT {
        let input = random.generate_name();
        let name = sanitize_file_name(&input);
        assert!((1..=255).contains(&name.len()), "{input:?}");
        assert!(!name.contains(['/', '\\', '\0']) && !name.ends_with('.'), "{input:?}");
        assert_eq!(sanitize_file_name(&name), name, "{input:?}");
    }
}

#[test]
fn sanitized_display_name_has_at_most_255_utf16_units() {
    let mut random = Random::new();
    for _ in 0..CASE_COUNT {
        let input = random.generate_name();
        assert!(
            sanitize_display_name(&input).is_none_or(|name| name.encode_utf16().count() <= 255),
            "{input:?}"
        );
    }
}

#[test]
fn digest_parses_only_its_canonical_form() {
    const REPLACEMENTS: [&str; 9] = ["", "0", "f", "A", "g", "00", " ", "/", "é"];
    let mut random = Random::new();
    for case in 0..CASE_COUNT {
        let digest = Digest::of(&case.to_le_bytes());
        let mut id = digest.to_string();
        assert_eq!(Digest::parse(&id).ok(), Some(digest));

        let index = random.next_index(id.len());
        id.replace_range(index..=index, REPLACEMENTS[random.next_index(REPLACEMENTS.len())]);
        if let Ok(parsed) = Digest::parse(&id) {
            assert_eq!(parsed.to_string(), id);
        }
    }
}
