//! Where a sink may fetch Avro schemas from. An event's header can name a schema, but only at a location that the
//! operator allows.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use weir_core::config::{Invalid, Section, Words};
use weir_storage::format::avro::Schema;
use weir_storage::store::{HadoopConf, Hdfs, HdfsOptions, Kind, Local, Location, Store};
use weir_storage::table::hive::AvroRecords;

use crate::connector::component::Context;

const TIMEOUT: Duration = Duration::from_secs(30);

/// The schema keys as they are written. Their meaning depends on where the sink writes, so `rules` resolves them later.
pub struct SchemaKeys {
    url: (String, Option<String>),
    allowed: (String, Option<Words>),
}

#[derive(Clone)]
pub struct SchemaRules {
    /// The schema of events that name no schema.
    pub usual: Option<SchemaLocation>,
    pub usual_key: String,
    /// `None` allows `.avsc` files on this host and on the sink's file system.
    allowed: Option<Vec<SchemaLocation>>,
    allowed_key: String,
    root: Location,
    hadoop: Arc<HadoopConf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SchemaLocation {
    File(Location),
    Web(url::Url),
}

impl SchemaKeys {
    pub(super) fn read(keys: &mut Section, serializer_key: &str) -> Self {
        let (url_key, allowed_key) =
            (format!("{serializer_key}.schemaURL"), format!("{serializer_key}.allowedSchemaURLs"));
        let url = keys.optional(&url_key, "", "The schema of events that name none: a file, or an HDFS or HTTP URL.");
        let allowed = keys.optional(
            &allowed_key,
            "`.avsc` files on this host and on the sink's file system",
            "The URLs, or folders of them, that the header `flume.avro.schema.url` may name.",
        );
        Self { url: (url_key, url), allowed: (allowed_key, allowed) }
    }

    pub fn rules(self, keys: &mut Section, context: &Context, root: &Location) -> SchemaRules {
        let Self { url: (url_key, url), allowed: (allowed_key, allowed) } = self;
        let mut place =
            |key, text: &str| SchemaLocation::parse(text, &context.hadoop).map_err(|what| keys.error(key, what)).ok();
        let usual = url.filter(|url| !url.is_empty()).and_then(|url| place(&url_key, &url));
        let allowed = allowed.map(|Words(urls)| urls.iter().filter_map(|url| place(&allowed_key, url)).collect());
        let (usual_key, allowed_key) = (keys.full_key(&url_key), keys.full_key(&allowed_key));
        SchemaRules { usual, usual_key, allowed, allowed_key, root: root.clone(), hadoop: context.hadoop.clone() }
    }
}

impl SchemaLocation {
    fn parse(text: &str, hadoop: &HadoopConf) -> Result<Self, Invalid> {
        let unusable =
            || Invalid::new("no schema can be read from such a URL", "write a file:, hdfs:, http: or https: URL");
        match url::Url::parse(text) {
            Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(Self::Web(url)),
            _ => hadoop.locate(text).map(Self::File).map_err(|_| unusable()),
        }
    }

    /// Whether `other` is this location, or is under it. Parsing has resolved any `..`.
    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(own), Self::File(other)) => {
                own.site() == other.site() && Path::new(other.path()).starts_with(own.path())
            }
            // Escapes are refused, because a server may decode an escaped slash and so leave the folder.
            (Self::Web(own), Self::Web(other)) => {
                own == other
                    || own.origin() == other.origin()
                        && Path::new(other.path()).starts_with(own.path())
                        && !other.path().contains(['%', ';'])
                        && other.query().is_none()
            }
            _ => false,
        }
    }
}

/// Leaves out the user, the password and the query, which may be secret.
impl std::fmt::Display for SchemaLocation {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(file) => write!(out, "{:?}", file.to_string()),
            Self::Web(url) => write!(out, "{}{}", url.origin().ascii_serialization(), url.path()),
        }
    }
}

impl SchemaRules {
    /// Returns the location that a header names, or else why the event is refused.
    pub fn allow(&self, url: &str) -> Result<SchemaLocation, String> {
        let place = SchemaLocation::parse(url, &self.hadoop);
        let place = place.map_err(|_| "its flume.avro.schema.url is not a file:, hdfs:, http: or https: URL")?;
        let is_listed = match (&self.allowed, &place) {
            (Some(allowed), _) => allowed.iter().any(|allowed| allowed.covers(&place)),
            (None, SchemaLocation::File(file)) => {
                let host = |location: &Location| location.site().rsplit(['@', '/']).next().map(str::to_owned);
                file.name().ends_with(".avsc") && (file.is_local() || host(file) == host(&self.root))
            }
            (None, SchemaLocation::Web(_)) => false,
        };
        if is_listed || self.usual.as_ref() == Some(&place) {
            return Ok(place);
        }
        Err(format!("its schema is at {place}, which events may not name (help: list it in {})", self.allowed_key))
    }

    /// Fetches a schema. The outer error may pass, and the inner error is one that a retry will not cure.
    pub fn fetch(&self, place: &SchemaLocation) -> Result<Result<Schema, String>> {
        let mut text = Vec::new();
        let failed = || format!("cannot read the schema at {place}");
        let Some(reader) = self.open(place).with_context(failed)? else {
            return Ok(Err(format!("there is no schema to be had at {place}")));
        };
        reader.take(Schema::MAX_BYTES as u64 + 1).read_to_end(&mut text).with_context(failed)?;
        Ok(Schema::parse(&text).map_err(|cause| format!("{place} does not hold an Avro schema: {cause}")))
    }

    pub fn fetch_usual(&self, place: &SchemaLocation) -> Result<Schema> {
        self.fetch(place)?.map_err(|cause| anyhow!("{cause} (help: correct it, or {})", self.usual_key))
    }

    /// How a Hive table learns the schema of the sink's files.
    pub fn into_records(self) -> AvroRecords {
        let Some(place) = self.usual.clone() else { return AvroRecords::Bodies(None) };
        AvroRecords::Bodies(Some(Box::new(move || Ok(self.fetch_usual(&place)?.text().to_owned()))))
    }

    pub fn probe(&self) -> Result<()> {
        self.usual.iter().try_for_each(|place| self.fetch_usual(place).map(drop))
    }

    fn open(&self, place: &SchemaLocation) -> Result<Option<Box<dyn Read>>> {
        let opened = match place {
            SchemaLocation::Web(url) => return download(url),
            // Opening a pipe would wait for ever.
            SchemaLocation::File(file) if file.is_local() && !Path::new(file.path()).is_file() => return Ok(None),
            SchemaLocation::File(file) if file.is_local() => Local.read(file),
            SchemaLocation::File(file) => {
                Hdfs::new(self.hadoop.clone(), &HdfsOptions { call_timeout: TIMEOUT }).read(file)
            }
        };
        match opened {
            Err(error) if error.kind != Kind::Unreachable => Ok(None),
            opened => Ok(Some(opened?)),
        }
    }
}

/// Follows no redirect, because a redirect could lead to a location that is not allowed.
fn download(url: &url::Url) -> Result<Option<Box<dyn Read>>> {
    let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(RootCerts::PlatformVerifier).build();
    let settings = ureq::Agent::config_builder().tls_config(tls).proxy(None).timeout_global(Some(TIMEOUT));
    let agent = settings.max_redirects(0).http_status_as_error(false).build().new_agent();
    let response = agent.get(url.as_str()).call()?;
    match response.status().as_u16() {
        200 => Ok(Some(Box::new(response.into_body().into_reader()))),
        status @ (408 | 429 | 500..) => Err(anyhow!("the server answered {status}")),
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(allowed: Option<&[&str]>) -> SchemaRules {
        let hadoop = Arc::new(HadoopConf::default());
        let place = |text: &&str| SchemaLocation::parse(text, &hadoop).unwrap();
        SchemaRules {
            usual: Some(place(&"http://usual.test/s?v=1")),
            usual_key: String::new(),
            allowed: allowed.map(|urls| urls.iter().map(place).collect()),
            allowed_key: String::new(),
            root: hadoop.locate_as(Some("alice"), "hdfs://own.test:8020/table").unwrap(),
            hadoop,
        }
    }

    #[test]
    fn by_default_an_event_may_name_only_a_schema_file_here_or_on_the_sinks_cluster() {
        for url in ["file:///etc/a.avsc", "hdfs://own.test:8020/a.avsc", "http://usual.test/s?v=1"] {
            assert!(rules(None).allow(url).is_ok(), "{url}");
        }
        for url in
            ["file:///etc/a.json", "hdfs://other.test/a.avsc", "http://own.test:8020/a.avsc", "ftp://own.test/a.avsc"]
        {
            assert!(rules(None).allow(url).is_err(), "{url}");
        }
    }

    #[test]
    fn an_event_cannot_leave_an_allowed_folder() {
        let rules = rules(Some(&["http://registry.test/avro", "file:///schemas/"]));
        for url in ["http://registry.test/avro/a/1", "HTTP://Registry.test:80/avro", "file:/schemas/a.json"] {
            assert!(rules.allow(url).is_ok(), "{url}");
        }
        for url in [
            "http://registry.test.other.test/avro/a",
            "http://registry.test@other.test/avro/a",
            "http://registry.test:81/avro/a",
            "http://registry.test/avro-admin",
            "http://registry.test/avro/%2e%2e/admin",
            "http://registry.test/avro/..%2fadmin",
            "http://registry.test/avro/a?delete",
            "file:///schemas/../etc/a.avsc",
        ] {
            assert!(rules.allow(url).is_err(), "{url}");
        }
    }
}
