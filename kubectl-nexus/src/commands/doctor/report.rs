//! Prints what the checks have found.

use nexus_shared::model::text;

use super::finding::{Check, Finding, MOST_SHOWN};
use crate::{
    connection::Connection,
    failure::{Failure, Outcome},
    output::{Page, Tone},
};

/// Fails if anything is serious.
pub fn print(connection: &Connection, checks: Vec<(&str, Check)>) -> Outcome {
    let mut page = Page::new();
    let problems = write(connection, checks, &mut page);
    page.print()?;
    if problems > 0 {
        Err(Failure::not_so(format!("found {}", text::count(problems, "serious problem"))))
    } else {
        Ok(())
    }
}

/// Problems come last, where they stay in sight. Returns how many there are.
fn write(connection: &Connection, mut checks: Vec<(&str, Check)>, page: &mut Page) -> usize {
    checks.sort_by_key(|(_, check)| {
        check.as_ref().map_or(1, |findings| findings.iter().map(|f| 2 + u8::from(f.serious)).max().unwrap_or(0))
    });
    let mut problems = 0;
    for (name, check) in checks {
        let mut findings = match check {
            Ok(findings) if findings.is_empty() => {
                page.line([Tone::Good.of("ok       "), name.into()]);
                continue;
            }
            Ok(findings) => findings,
            Err(why) => {
                page.hanging(vec![Tone::Notice.of("skipped  ")], &format!("{name}: {why}").into());
                continue;
            }
        };
        findings.sort_by_key(|finding| !finding.serious);
        problems += findings.iter().filter(|finding| finding.serious).count();
        for Finding { serious, what, fix } in findings.iter().take(MOST_SHOWN) {
            let lead = if *serious { Tone::Bad.of("problem  ") } else { Tone::Warning.of("warning  ") };
            page.hanging(vec![lead], &what.as_str().into());
            page.hanging(vec![Tone::Faint.of("         fix: ")], &connection.aimed(fix).into());
        }
        if findings.len() > MOST_SHOWN {
            page.line([format!("         and {} more about {name}", findings.len() - MOST_SHOWN).into()]);
        }
    }
    problems
}

#[cfg(test)]
mod tests {
    use super::{
        super::finding::{serious, warning},
        *,
    };
    use crate::fixtures::{assert_lines, connection};

    #[test]
    fn problems_come_last_and_all_count_though_not_all_are_shown() {
        let many = [warning("hidden", "")].into_iter().chain((0..12).map(|n| serious(format!("fault {n}"), "")));
        let checks: Vec<(_, Check)> = vec![
            ("many", Ok(many.collect())),
            ("mild", Ok(vec![warning("odd", "")])),
            ("unseen", Err("no access".into())),
            ("fine", Ok(Vec::new())),
        ];
        let mut page = Page::default();
        assert_eq!(write(&connection("nexus"), checks, &mut page), 12);
        let lines = Vec::from_iter(page.into_text().lines().map(String::from));
        assert_lines(&lines, &["fine", "unseen: no access", "odd", "fault 9", "and 3 more about many", "!hidden"], "");
    }
}
