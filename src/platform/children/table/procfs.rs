//! The table as Linux gives it.

use std::fs;

use super::{Entry, names};

pub fn all(mark: Option<&str>) -> Vec<Entry> {
    let has = |pid: i32, mark: &str| {
        let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        variables.split(|byte| *byte == 0).any(|variable| names(variable, mark))
    };
    let folders = fs::read_dir("/proc").into_iter().flatten().flatten();
    let entries = folders.filter_map(|folder| read(folder.file_name().to_str()?.parse().ok()?));
    entries.map(|entry| Entry { is_marked: mark.is_some_and(|mark| has(entry.pid, mark)), ..entry }).collect()
}

pub fn read(pid: i32) -> Option<Entry> {
    parse(pid, &fs::read(format!("/proc/{pid}/stat")).ok()?)
}

/// The name comes before the numbers, in brackets, and may hold any bytes.
pub(super) fn parse(pid: i32, stat: &[u8]) -> Option<Entry> {
    let numbers = stat.rsplit(|byte| *byte == b')').next()?;
    let mut fields = str::from_utf8(numbers).ok()?.split_ascii_whitespace();
    let is_dead = fields.next()? == "Z";
    let mut id = || fields.next()?.parse().ok();
    let (parent, group, session) = (id()?, id()?, id()?);
    Some(Entry { pid, parent, group, session, started: fields.nth(15)?.parse().ok()?, is_dead, is_marked: false })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_another_parent() {
        let stat = b"7 (a) S 1 \xff) S 42 7 6 0 -1 4194304 90 0 0 0 0 0 0 0 20 0 1 0 5150 2560000 200";
        let entry = parse(7, stat).unwrap();
        assert_eq!((entry.parent, entry.group, entry.session, entry.started), (42, 7, 6, 5150));
    }
}
