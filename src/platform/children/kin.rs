//! Who descends from a reaper that cannot adopt orphans, as on macOS.
//!
//! A process is kin if it was at the last look, if its parent is, if one of the kin began its session, or if it has
//! inherited the reaper's mark. To get away it must shed the mark, leave its session and lose its parent between two
//! looks.

use std::{collections::HashSet, time::Duration};

use super::table::Entry;

pub(super) const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Kin {
    /// The name of a variable. Each reaper has its own, so that a process under two carries both.
    pub mark: String,
    reaper: i32,
    members: Vec<Entry>,
    sessions: HashSet<i32>,
}

impl Kin {
    /// The `reaper` must lead a session.
    pub fn of(reaper: i32) -> Self {
        let mark = format!("CALLBOARD_KIN_{}", uuid::Uuid::new_v4().simple());
        Self { mark, reaper, members: Vec::new(), sessions: HashSet::from([reaper]) }
    }

    pub fn look(&mut self, table: Vec<Entry>) {
        let mut others: Vec<_> = table.into_iter().filter(|entry| !entry.is_dead && entry.pid != self.reaper).collect();
        let known: HashSet<_> = self.members.drain(..).map(|entry| entry.identity()).collect();
        let mut pids = HashSet::from([self.reaper]);
        loop {
            let is_kin = |entry: &mut Entry| {
                let is_related = pids.contains(&entry.parent) || self.sessions.contains(&entry.session);
                is_related || entry.is_marked || known.contains(&entry.identity())
            };
            let found: Vec<_> = others.extract_if(.., is_kin).collect();
            if found.is_empty() {
                break;
            }
            pids.extend(found.iter().map(|entry| entry.pid));
            // Not any session that one is in: an application that was opened for it is in that of all the others.
            self.sessions
                .extend(found.iter().map(|entry| entry.pid).filter(|pid| found.iter().any(|it| it.session == *pid)));
            self.members.extend(found);
        }
        // The id of a session that has ended may pass to a stranger.
        let living: HashSet<_> = self.members.iter().map(|entry| entry.session).chain([self.reaper]).collect();
        self.sessions.retain(|session| living.contains(session));
    }

    /// Those who would be the reaper's children if it could adopt them.
    pub fn eldest(&self) -> Vec<Entry> {
        let pids: HashSet<_> = self.members.iter().map(|entry| entry.pid).collect();
        self.members.iter().filter(|entry| !pids.contains(&entry.parent)).copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(pid: i32, parent: i32, session: i32) -> Entry {
        Entry { pid, parent, group: pid, session, started: 1, is_dead: false, is_marked: false }
    }

    fn eldest(kin: &mut Kin, table: &[Entry]) -> Vec<i32> {
        kin.look([&[process(1, 0, 1), process(10, 1, 10), process(99, 1, 1)], table].concat());
        kin.eldest().iter().map(|entry| entry.pid).collect()
    }

    #[test]
    fn an_orphan_is_known_by_its_past_its_session_or_its_mark() {
        let mut kin = Kin::of(10);
        assert_eq!(eldest(&mut kin, &[process(11, 10, 10), process(12, 11, 12), process(13, 11, 13)]), [11]);
        let marked = Entry { is_marked: true, ..process(16, 1, 1) };
        let orphans = [process(12, 1, 12), process(14, 1, 13), process(15, 1, 10), marked, process(17, 16, 17)];
        assert_eq!(eldest(&mut kin, &orphans), [12, 14, 15, 16]);
    }

    #[test]
    fn a_stranger_who_gets_the_id_of_a_process_or_a_session_is_spared() {
        let mut kin = Kin::of(10);
        assert_eq!(eldest(&mut kin, &[process(11, 10, 10), process(12, 11, 12)]), [11]);
        assert_eq!(eldest(&mut kin, &[Entry { started: 2, ..process(11, 1, 1) }]), [0; 0]);
        assert_eq!(eldest(&mut kin, &[process(12, 1, 12), process(13, 1, 12)]), [0; 0]);
    }
}
