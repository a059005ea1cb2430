//! Two proportional bitmap fonts that have only the characters of the placeholder labels.

/// Blank font pixels between two glyphs, and between two lines.
pub const SPACING: u32 = 1;

#[derive(Clone, Copy)]
pub enum Font {
    /// Lower case, 9 font pixels high including the descender.
    Regular,
    /// Upper case, 5 font pixels high.
    Compact,
}

/// A bitmap as space-separated rows from the top, with `#` for a set pixel. Trailing blank rows are omitted.
#[derive(Clone, Copy)]
pub struct Glyph(&'static str);

impl Glyph {
    pub fn width(self) -> u32 {
        self.0.find(' ').unwrap_or(self.0.len()) as u32
    }

    /// Calls `set_pixel(x, y)` for each set pixel.
    pub fn draw_pixels(self, mut set_pixel: impl FnMut(u32, u32)) {
        for (y, row) in (0..).zip(self.0.split(' ')) {
            row.match_indices('#').for_each(|(x, _)| set_pixel(x as u32, y));
        }
    }
}

impl Font {
    pub fn line_height(self) -> u32 {
        match self {
            Self::Regular => 9,
            Self::Compact => 5,
        }
    }

    /// Returns the width of `line` in font pixels.
    pub fn measure_line(self, line: &str) -> u32 {
        line.chars().map(|character| self.get_glyph(character).width() + SPACING).sum::<u32>() - SPACING
    }

    pub fn get_glyph(self, character: char) -> Glyph {
        let [regular, compact] = match character {
            'a' => ["..... ..... .###. ....# .#### #...# .####", ".#. #.# ### #.# #.#"],
            'b' => ["#.... #.... ####. #...# #...# #...# ####.", "##. #.# ##. #.# ##."],
            'd' => ["....# ....# .#### #...# #...# #...# .####", "##. #.# #.# #.# ##."],
            'e' => ["..... ..... .###. #...# ##### #.... .####", "### #.. ##. #.. ###"],
            'g' => ["..... ..... .#### #...# #...# #...# .#### ....# .###.", ".### #... #.## #..# .##."],
            'i' => ["# . # # # # #", "# # # # #"],
            'l' => ["#. #. #. #. #. #. .#", "#.. #.. #.. #.. ###"],
            'm' => {
                ["....... ....... ######. #..#..# #..#..# #..#..# #..#..#", "#...# ##.## #.#.# #...# #...#"]
            }
            'n' => ["..... ..... ####. #...# #...# #...# #...#", "#..# ##.# #.## #..# #..#"],
            'o' => ["..... ..... .###. #...# #...# #...# .###.", ".##. #..# #..# #..# .##."],
            'r' => [".... .... #.## ##.. #... #... #...", "##. #.# ##. #.# #.#"],
            'u' => ["..... ..... #...# #...# #...# #...# .####", "#.# #.# #.# #.# ###"],
            'v' => ["..... ..... #...# #...# .#.#. .#.#. ..#..", "#.# #.# #.# #.# .#."],
            '-' => ["... ... ... ... ###", ".. .. ##"],
            _ => ["...", ".."],
        };
        Glyph(match self {
            Self::Regular => regular,
            Self::Compact => compact,
        })
    }
}
