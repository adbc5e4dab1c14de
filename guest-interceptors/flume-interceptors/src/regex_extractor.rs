//! Flume's `regex_extractor`: sets a header from each group of the first match in the body. The body is never changed.

use weir_sdk::{Event, Outcome, SettingError};

use crate::context::Context;
use crate::decoded::Decoded;
use crate::regex::{Extent, Groups, Regex};
use crate::{Rejection, joda};

const PASS_THROUGH: &str = "org.apache.flume.interceptor.RegexExtractorInterceptorPassThroughSerializer";
const MILLIS: &str = "org.apache.flume.interceptor.RegexExtractorInterceptorMillisSerializer";

pub struct RegexExtractor {
    regex: Regex,
    groups: Groups,
    /// A serializer for each group, starting with group 1.
    serializers: Vec<Serializer>,
}

struct Serializer {
    header: String,
    /// The reader of the millis serializer. Without a reader, the header gets the group's text.
    time: Option<joda::Reader>,
}

impl RegexExtractor {
    pub fn new(context: &Context) -> Result<Self, SettingError> {
        let pattern = context.required("regex", "a regular expression with a group for each header")?;
        let regex = context.regex("regex", pattern, Extent::Anywhere)?;
        let names = context.required("serializers", "a name for each group, such as s1 s2")?.split_ascii_whitespace();
        let mut serializers = names.map(|name| Serializer::new(context, name)).collect::<Result<Vec<_>, _>>()?;
        serializers.truncate(regex.groups());
        Ok(Self { regex, groups: Groups::up_to(serializers.len()), serializers })
    }

    pub fn intercept(&mut self, event: &mut Event) -> Result<Outcome, Rejection> {
        let body = Decoded::new(event.body());
        if !self.regex.find(body.text(), &mut self.groups)? {
            return Ok(Outcome::Keep);
        }
        for (Serializer { header, time }, group) in self.serializers.iter_mut().zip(1..) {
            match (self.groups.get(group).map(|span| &body.text()[span]), time) {
                (Some(text), None) => event.set_header(header, text),
                (None, None) => event.remove_header(header),
                (Some(text), Some(time)) => event.set_header(header, itoa::Buffer::new().format(time.read(text)?)),
                (None, Some(_)) => {
                    return Err(Rejection(format!("group {group}, the time for {header}, took no part in the match")));
                }
            }
        }
        Ok(Outcome::Keep)
    }
}

impl Serializer {
    fn new(context: &Context, name: &str) -> Result<Self, SettingError> {
        let [name_key, type_key, pattern_key] =
            ["name", "type", "pattern"].map(|key| format!("serializers.{name}.{key}"));
        let header = context.required(&name_key, "the header that gets this group")?.to_owned();
        let time = match context.or(&type_key, PASS_THROUGH) {
            MILLIS => {
                let pattern = context.required(&pattern_key, "a time pattern such as yyyy-MM-dd HH:mm:ss")?;
                Some(joda::Reader::new(&pattern_key, pattern)?)
            }
            kind if kind == PASS_THROUGH || kind.eq_ignore_ascii_case("default") => None,
            kind => {
                return Err(SettingError::new(&type_key, format_args!("\"{kind}\" is not one of Flume's serializers"))
                    .help(format_args!("write DEFAULT for the group's text, or {MILLIS} for a time")));
            }
        };
        Ok(Self { header, time })
    }
}
