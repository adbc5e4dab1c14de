//! The format that journals and saved chains share: an [`Envelope`] around JSON.

use anyhow::{Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_storage::envelope::{Envelope, Flaw};

pub trait Stored: Serialize + DeserializeOwned {
    const ENVELOPE: Envelope;

    fn encode(&self) -> Result<Vec<u8>> {
        Ok(Self::ENVELOPE.wrap((serde_json::to_string_pretty(self)? + "\n").as_bytes()))
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        match Self::ENVELOPE.open(bytes) {
            Ok(content) => Ok(serde_json::from_slice(content)?),
            Err(Flaw::TooNew(format)) => {
                bail!("its format is {format}, and this release reads {}", Self::ENVELOPE.format)
            }
            Err(_) => bail!("it is damaged"),
        }
    }
}
