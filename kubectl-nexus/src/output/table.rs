//! Aligned columns. The last one is folded to fit the terminal.

use unicode_width::UnicodeWidthStr;

use super::{Page, Span, Tone, page::NARROWEST};

#[derive(Default)]
pub struct Table {
    rows: Vec<Vec<Span>>,
    clipped: &'static [usize],
}

impl Table {
    pub fn with_header(names: &[&str]) -> Self {
        Self { rows: vec![names.iter().map(|name| Tone::Heading.of(name)).collect()], clipped: &[] }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Span>) {
        self.rows.push(cells.into_iter().collect());
    }

    /// These columns give way on a narrow terminal, down to their headings.
    pub fn clipping(self, columns: &'static [usize]) -> Self {
        Self { clipped: columns, ..self }
    }

    pub fn write(self, page: &mut Page) {
        let columns = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let widest =
            |column| self.rows.iter().filter_map(|row| row.get(column)).map(|cell: &Span| cell.text.width()).max();
        let mut widths: Vec<_> = (0..columns.saturating_sub(1)).map(|column| widest(column).unwrap_or(0) + 2).collect();
        let heading =
            |column: usize| self.rows.first().and_then(|row| row.get(column)).map_or(0, |it| it.text.width() + 2);
        let last = heading(widths.len());
        while page.width.is_some_and(|width| widths.iter().sum::<usize>() + last > width) {
            let spare =
                self.clipped.iter().filter(|column| widths.get(**column).is_some_and(|it| *it > heading(**column)));
            let Some(column) = spare.max_by_key(|column| widths[**column]) else { break };
            widths[*column] -= 1;
        }
        let room = page.width.map_or(usize::MAX, |width| width.saturating_sub(widths.iter().sum()));
        for mut row in self.rows {
            // Where long names leave no room, the last cell gets a line of its own.
            let below = row.pop_if(|last| room < NARROWEST && last.text.width() > room);
            while row.pop_if(|last| last.text.is_empty()).is_some() {}
            row.iter_mut().zip(&widths).for_each(|(cell, width)| cell.clip(width.saturating_sub(2)));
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
    fn a_column_that_may_be_clipped_gives_way_to_the_terminal() {
        let (mut table, mut page) = (Table::with_header(&["NAME", "USES", "DETAIL"]), Page::of_width(30));
        table.row(["mla/a", "secret/db,configmap/設定設定設定設定設定", "late"].map(Into::into));
        table.clipping(&[1]).write(&mut page);
        let row = page.text().lines().nth(1).unwrap().to_owned();
        assert!(row.width() <= 30 && row.starts_with("mla/a  secret/db") && row.ends_with("…  late"), "{row}");
    }

    #[test]
    fn long_names_push_the_last_column_to_its_own_line() {
        assert!(rendered("mla/a-name-that-takes-the-line").lines().all(|line| line.width() <= 40));
    }
}
