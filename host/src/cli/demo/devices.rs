//! Generates the demo's log lines, in which made-up devices report that their app has started.

use std::io::{self, Write};

use chrono::Utc;

const MINUTE: i64 = 60_000;
const DAY: i64 = 24 * 60 * MINUTE;
const AREAS: [&str; 5] = ["石嘴山", "九江", "Lisbon", "Nairobi", "Osaka"];

pub fn write_log(events: u64, out: &mut dyn Write) -> io::Result<()> {
    let (mut random, now) = (fastrand::Rng::new(), Utc::now());
    let arrival = now.format("%Y-%m-%d %H:%M:%S%.3f").to_string();
    for _ in 0..events {
        let delay = match random.u8(..100) {
            0 => -random.i64(400 * DAY..9000 * DAY),
            1..=4 => random.i64(0..7 * DAY),
            5..=29 => random.i64(0..3 * DAY),
            _ => random.i64(0..10 * MINUTE),
        };
        let (time, device, area) =
            (now.timestamp_millis() - delay, random.u32(..100_000), AREAS[random.usize(..AREAS.len())]);
        let line = format!(
            r#"{arrival} [main] INFO com.AppStart - {{"app_active":{{"name":"app_active","json":{{"entry":"1","action":"1","error_code":"0"}},"time":{time}}},"attr":{{"area":"{area}","app_v":"1.1.4","device_id":"1FB872-9A{device:08}"}}}}"#
        );
        let is_cut_short = random.u8(..100) == 0;
        writeln!(out, "{}", &line[..if is_cut_short { line.len() - 10 } else { line.len() }])?;
    }
    Ok(())
}
