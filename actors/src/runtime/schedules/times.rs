//! The times of a schedule.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};

use crate::headline;

pub(super) struct Times {
    cron: Cron,
    zone: TimeZone,
}

impl Times {
    /// A fault starts with its key.
    pub fn new(cron: &str, zone: Option<&str>) -> Result<Self, String> {
        let unknown =
            |name| format!("timezone: {:?} is unknown; give a name such as \"Europe/Berlin\"", headline(name, 80));
        let zone = zone.map_or(Ok(TimeZone::UTC), |name| TimeZone::get(name.trim()).map_err(|_| unknown(name)))?;
        let parser = CronParser::builder().seconds(Seconds::Optional).year(Year::Disallowed);
        // So that a list of hours, like one hour, runs once when the clocks change.
        let parsed = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(cron);
        let form =
            "give minute, hour, day, month and weekday, such as \"0 3 * * *\", with seconds first if you need them";
        let times = Self { cron: parsed.map_err(|error| format!("cron: {error}; {form}"))?, zone };
        times.after(Timestamp::now()).ok_or_else(|| format!("cron: {cron:?} names no time that will come"))?;
        Ok(times)
    }

    /// The first one later than `time`.
    pub fn after(&self, time: Timestamp) -> Option<ZonedDateTime> {
        self.cron.find_next_occurrence(&self.local(time), false).ok()
    }

    /// The last one up to `now`, given one that is `due`.
    pub fn latest(&self, due: ZonedDateTime, now: Timestamp) -> ZonedDateTime {
        self.cron.find_previous_occurrence(&self.local(now), true).ok().filter(|last| *last > due).unwrap_or(due)
    }

    /// In whole seconds, so that every process arrives at the same times.
    fn local(&self, time: Timestamp) -> ZonedDateTime {
        Timestamp::from_second(time.as_second()).unwrap_or(time).to_zoned_datetime(self.zone.clone())
    }
}
