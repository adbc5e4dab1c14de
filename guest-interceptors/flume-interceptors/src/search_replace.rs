//! Flume's `search_replace`: replaces every match in the body. Unlike Flume, this guest changes no byte outside a
//! match.

use weir_sdk::{Event, Outcome, SettingError};

use crate::Rejection;
use crate::charset::Charset;
use crate::context::Context;
use crate::decoded::Decoded;
use crate::regex::{Extent, Groups, Regex};
use crate::replacement::{self, Piece};

const REPLACEMENT_HELP: &str =
    r"write $1 or ${name} for a group, and in a properties file \\$ for a dollar and \\\\ for a backslash";

pub struct SearchReplace {
    regex: Regex,
    groups: Groups,
    replacement: Vec<Piece>,
    charset: Option<Charset>,
}

impl SearchReplace {
    pub fn new(context: &Context) -> Result<Self, SettingError> {
        let pattern = context.required("searchPattern", "the regular expression whose matches are replaced")?;
        let regex = context.regex("searchPattern", pattern, Extent::Anywhere)?;
        let (text, charset_name) = (context.or("replaceString", ""), context.or("charset", "UTF-8"));
        let replacement = replacement::parse(text, &regex)
            .map_err(|problem| SettingError::new("replaceString", problem).help(REPLACEMENT_HELP))?;
        let charset = Charset::named(charset_name)?;
        if charset.is_some_and(|charset| charset.encode(text).is_none()) {
            return Err(SettingError::new("replaceString", format_args!("it cannot be written in {charset_name}"))
                .help("use other characters, or set charset to that of the bodies"));
        }
        let groups = replacement.iter().map(|piece| if let Piece::Group(group) = piece { *group } else { 0 });
        Ok(Self { regex, groups: Groups::up_to(groups.max().unwrap_or(0)), replacement, charset })
    }

    pub fn intercept(&mut self, event: &mut Event) -> Result<Outcome, Rejection> {
        let body = event.body();
        let text = self.charset.map(|charset| charset.decode(body));
        let decoded = Decoded::new(text.as_deref().map_or(body, str::as_bytes));
        if !self.regex.is_match(decoded.text())? {
            return Ok(Outcome::Keep);
        }
        let Some(charset) = self.charset else {
            self.replace(&decoded, event.new_body())?;
            return Ok(Outcome::Keep);
        };
        let charset_error =
            || Rejection("the body does not follow charset, so it would be damaged by editing".to_owned());
        if charset.encode(decoded.text()).is_none_or(|again| again != body) {
            return Err(charset_error());
        }
        let mut edited = Vec::new();
        self.replace(&decoded, &mut edited)?;
        event.set_body(charset.encode(&String::from_utf8_lossy(&edited)).ok_or_else(charset_error)?);
        Ok(Outcome::Keep)
    }

    fn replace(&mut self, body: &Decoded, out: &mut Vec<u8>) -> Result<(), Rejection> {
        // Growing the buffer by doubling could take a large event past the guest's memory limit.
        out.reserve(body.text().len() + body.text().len() / 8);
        let mut copied = 0;
        self.regex.find_all(body.text(), &mut self.groups, |groups| {
            out.extend_from_slice(body.bytes(copied..groups.whole().start));
            for piece in &self.replacement {
                out.extend_from_slice(match piece {
                    Piece::Literal(literal) => literal.as_bytes(),
                    Piece::Group(group) => groups.get(*group).map_or(&[], |span| body.bytes(span)),
                });
            }
            copied = groups.whole().end;
        })?;
        out.extend_from_slice(body.bytes(copied..body.text().len()));
        Ok(())
    }
}
