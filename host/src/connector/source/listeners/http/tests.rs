use std::collections::BTreeMap;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::json;

use super::handler::Handler;
use super::json::{Unicode, read};
use crate::connector::source::push::Parcel;

const LENIENT: &str = "\u{feff}/* all */ [{headers: {'n' = 1.50; b => TRUE, gone: null}, x: [{}, 1], # y\n \
                       body: '\\ud83d\\ude00\\ud83d\\''}]";

type Event = (Vec<u8>, BTreeMap<String, String>);

/// The events of a JSON request, or the status with which the request is refused.
fn events(request: impl AsRef<[u8]>, charset: Unicode) -> Result<Vec<Event>, u16> {
    let mut events = Vec::new();
    let read = read(request.as_ref(), charset, |body, headers| {
        events.push((body.to_vec(), headers.iter().map(|(name, it)| (name.to_string(), it.to_string())).collect()));
    });
    read.map(|()| events).map_err(|refusal| refusal.status.as_u16())
}

#[test]
fn json_is_read_leniently_and_numbers_stay_as_they_are_written() {
    let headers = [("n", "1.50"), ("b", "true")].map(|(name, value)| (name.to_owned(), value.to_owned()));
    assert_eq!(events(LENIENT, Unicode::Utf8), Ok(vec![("😀?'".into(), headers.into())]));
}

#[test]
fn a_request_that_would_grow_in_memory_or_on_the_stack_is_refused() {
    let (many_events, many_headers) = ("{},".repeat(100_000), "a:1,".repeat(256));
    assert_eq!(events(format!("[{many_events}{{}}]"), Unicode::Utf8), Err(413));
    assert_eq!(events(format!("[{{headers:{{{many_headers}a:1}}}}]"), Unicode::Utf8), Err(413));
    assert_eq!(events(format!("[{{x:{}", "[".repeat(1 << 20)), Unicode::Utf8), Err(400));
}

proptest! {
    #![proptest_config(weir_core::seeded::config())]

    #[test]
    fn what_a_json_library_writes_is_read_back_and_no_part_of_it_is_taken_for_all(
        sent in vec(("(?s).{0,12}", btree_map("(?s).{0,4}", "(?s).{0,6}", 0..3)), 0..4),
        end in any::<prop::sample::Index>(),
    ) {
        let list: Vec<_> = sent.iter().map(|(body, headers)| json!({ "body": body, "headers": headers })).collect();
        let text = serde_json::to_vec_pretty(&list).unwrap();
        let expected = sent.into_iter().map(|(body, headers)| (body.into_bytes(), headers)).collect();
        prop_assert_eq!(events(&text, Unicode::Utf8), Ok(expected));
        prop_assert!(events(&text[..end.index(text.len())], Unicode::Utf8).is_err());
    }

    #[test]
    fn any_body_gives_events_or_a_refusal_with_every_handler(
        edits in vec(
            (any::<prop::sample::Index>(), prop_oneof![prop::sample::select(&b"[]{}\\u'\",:/*%&="[..]), any::<u8>()]),
            0..6,
        ),
        content_type in "(application/x-www-form-urlencoded|text/json)(; charset=(utf-8|UTF-16|utf-32|x))?",
        query in "[a-c=&%+0-9]{0,12}",
    ) {
        let mut body = LENIENT.as_bytes().to_vec();
        for (place, byte) in edits {
            *place.get_mut(&mut body) = byte;
        }
        let request = hyper::Request::post(format!("/?{query}")).header("Content-Type", content_type);
        let (head, ()) = request.body(()).unwrap().into_parts();
        for handler in [Handler::Json, Handler::Blob { mandatory: vec!["a".to_owned()] }, Handler::TypedBlob] {
            let mut parcel = Parcel::new("client");
            match handler.read(&head, &body, &mut parcel) {
                Ok(()) => prop_assert!(parcel.events() <= 2),
                Err(refusal) => prop_assert!([400, 500].contains(&refusal.status.as_u16()), "{refusal:?}"),
            }
        }
    }
}
