//! Aligned columns. The last one is folded to fit the terminal.

use unicode_width::UnicodeWidthStr;

use super::{Page, Span, Tone, page::NARROWEST};

#[derive(Default)]
pub struct Table {
    rows: Vec<Vec<Span>>,
}

impl Table {
    pub fn with_header(names: &[&str]) -> Self {
        Self { rows: vec![names.iter().map(|name| Tone::Heading.of(name)).collect()] }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Span>) {
        self.rows.push(cells.into_iter().collect());
    }

    pub fn write(self, page: &mut Page) {
        let columns = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let widest =
            |column| self.rows.iter().filter_map(|row| row.get(column)).map(|cell: &Span| cell.text.width()).max();
        let widths: Vec<_> = (0..columns.saturating_sub(1)).map(|column| widest(column).unwrap_or(0) + 2).collect();
        let room = page.width.map_or(usize::MAX, |width| width.saturating_sub(widths.iter().sum()));
        for mut row in self.rows {
            // Where long names leave no room, the last cell gets a line of its own.
            let below = row.pop_if(|last| room < NARROWEST && last.text.width() > room);
            while row.pop_if(|last| last.text.is_empty()).is_some() {}
            let last = row.pop().unwrap_or_default();
            let padded = row.into_iter().zip(&widths).flat_map(|(cell, width)| {
                let padding = " ".repeat(width - cell.text.width());
                [cell, padding.into()]
            });
            page.hanging(padded.collect(), &last);
            below.inspect(|below| page.hanging(vec!["    ".into()], below));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(name: &str) -> String {
        let (mut table, mut page) = (Table::with_header(&["NAME", "DETAIL"]), Page::of_width(40));
        table.row([name.into(), "us-1: Secret \"db\" exists there and is\x1b not ours".into()]);
        table.row(["日本".into(), "".into()]);
        table.write(&mut page);
        page.text().into()
    }

    #[test]
    fn the_last_column_folds_under_itself_and_escapes_are_spelled_out() {
        let expected = "NAME   DETAIL\nmla/a  us-1: Secret \"db\" exists there\n       and is\\u{1b} not ours\n日本\n";
        assert_eq!(rendered("mla/a"), expected);
    }

    #[test]
    fn long_names_push_the_last_column_to_its_own_line() {
        assert!(rendered("mla/a-name-that-takes-the-line").lines().all(|line| line.width() <= 40));
    }
}
