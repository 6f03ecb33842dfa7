//! Makes text from a cluster safe to store and show, and words things for people.

use std::fmt::Write;

use jiff::SignedDuration;

/// Spells out every character that a terminal would act on, or that reorders text.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\t' => out.push(' '),
            '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                out.extend(c.escape_unicode());
            }
            c if c.is_control() => out.extend(c.escape_unicode()),
            c => out.push(c),
        }
    }
    out
}

/// [`printable`], cut to at most `bytes`.
pub fn capped(text: &str, bytes: usize) -> String {
    let mut text = printable(&text[..text.floor_char_boundary(bytes.saturating_add(4))]);
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes.saturating_sub(3)));
        text.push_str("...");
    }
    text
}

/// A span in its two largest units: `45s`, `1h52m`, `3d4h`.
pub fn span(span: SignedDuration) -> String {
    let seconds = span.as_secs().max(0);
    let pair = |big: i64, big_unit: &str, small: i64, small_unit: &str| match small {
        0 => format!("{big}{big_unit}"),
        _ => format!("{big}{big_unit}{small}{small_unit}"),
    };
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => pair(seconds / 60, "m", seconds % 60, "s"),
        3600..86400 => pair(seconds / 3600, "h", seconds % 3600 / 60, "m"),
        _ => pair(seconds / 86400, "d", seconds % 86400 / 3600, "h"),
    }
}

/// `a, b, c and 4 more`
pub fn some_of<T: std::fmt::Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let mut text = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    let rest = match items.size_hint() {
        (least, Some(most)) if least == most => least,
        _ => items.count(),
    };
    if let more @ 1.. = rest {
        let _ = write!(text, " and {more} more");
    }
    text
}

/// The first lines, and then one that counts the rest.
pub fn at_most(lines: impl ExactSizeIterator<Item = String>, most: usize) -> impl Iterator<Item = String> {
    let more = lines.len().saturating_sub(most);
    lines.take(most).chain((more > 0).then(|| format!("and {more} more")))
}

/// `1 key`, `2 keys`
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_bidi_overrides_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\r\u{9b}\u{202e}é\nb"), r"a\u{1b}[2J\u{d}\u{9b}\u{202e}é b");
    }

    #[test]
    fn capping_never_splits_a_character() {
        for bytes in 3..20 {
            let text = capped(&"é😀".repeat(10), bytes);
            assert!(text.len() <= bytes && text.ends_with("..."), "{text}");
        }
        assert_eq!(capped("short", 5), "short");
    }

    #[test]
    fn spans_show_two_units() {
        let shown = [-3, 45, 6720, 7200, 273_600].map(|seconds| span(SignedDuration::from_secs(seconds)));
        assert_eq!(shown, ["0s", "45s", "1h52m", "2h", "3d4h"]);
    }
}
