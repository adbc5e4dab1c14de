//! Sets a header on each event to the label of the network that holds the event's IP address. `examples/README.md`
//! lists the keys.

mod networks;
#[cfg(test)]
mod tests;

use serde::Deserialize;
use weir_sdk::{Event, Interceptor, Outcome, SettingError, host};

use crate::networks::Networks;

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    from_header: String,
    header: String,
    default: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { from_header: "ip".into(), header: "region".into(), default: "unknown".into() }
    }
}

struct IpLookup {
    settings: Settings,
    networks: Networks,
}

weir_sdk::export!(IpLookup);

impl Interceptor for IpLookup {
    type Settings = Settings;

    // `weir check` calls `configure` too, so a bad line in the file is found before any event is read.
    fn configure(settings: Settings) -> Result<Self, SettingError> {
        let networks = host::read_data("networks").ok_or_else(|| "it is required".to_owned());
        let networks = networks.and_then(|file| Networks::parse(&file)).map_err(|problem| {
            SettingError::new("wasm.data.networks", problem)
                .help("name a UTF-8 file of lines such as 192.0.2.0/24,north; start any other line with #")
        })?;
        Ok(Self { settings, networks })
    }

    // The table never changes, so the agent may run an instance on each core.
    fn is_stateless(&self) -> bool {
        true
    }

    fn intercept(&mut self, event: &mut Event) -> Outcome {
        let Settings { from_header, header, default } = &self.settings;
        let Some(address) = event.header(from_header).and_then(|text| text.trim().parse().ok()) else {
            return Outcome::reject(format!("the header {from_header} holds no IP address"));
        };
        let label = self.networks.label_of(address).unwrap_or_else(|| {
            host::count("unlisted", 1);
            default
        });
        event.set_header(header, label);
        Outcome::Keep
    }
}
