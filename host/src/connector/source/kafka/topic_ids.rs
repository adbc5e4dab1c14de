//! Fetches topic ids, which tell a topic from an earlier topic of the same name. rdkafka does not wrap this call.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::time::Duration;

use rdkafka::bindings as native;
use rdkafka::client::NativeClient;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};

/// The id of each topic, by name. A topic that does not exist has no id, and brokers before 2.8 give no ids at all.
pub type TopicIds = BTreeMap<String, String>;

pub fn fetch(client: &NativeClient, topics: &[&str], deadline: Duration) -> KafkaResult<TopicIds> {
    if topics.is_empty() {
        return Ok(TopicIds::new());
    }
    let names = topics.iter().map(|&topic| CString::new(topic)).collect::<Result<Vec<_>, _>>()?;
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: the client and the names outlive the calls, which copy what they keep. A request that is still under way
    // holds its own reference to the queue.
    let event = unsafe {
        let collection = native::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let queue = native::rd_kafka_queue_new(client.ptr());
        native::rd_kafka_DescribeTopics(client.ptr(), collection, std::ptr::null(), queue);
        native::rd_kafka_TopicCollection_destroy(collection);
        let event = native::rd_kafka_queue_poll(queue, deadline.as_millis() as i32);
        native::rd_kafka_queue_destroy(queue);
        event
    };
    if event.is_null() {
        return Err(KafkaError::MetadataFetch(RDKafkaErrorCode::OperationTimedOut));
    }
    // SAFETY: the event is the answer to that request, it is ours, and nothing that points into it is kept.
    unsafe {
        let ids = match native::rd_kafka_event_error(event).into() {
            RDKafkaErrorCode::NoError => Ok(ids_in(event)),
            RDKafkaErrorCode::UnsupportedFeature => Ok(TopicIds::new()),
            code => Err(KafkaError::MetadataFetch(code)),
        };
        native::rd_kafka_event_destroy(event);
        ids
    }
}

/// # Safety
/// `event` is a live answer to `DescribeTopics`, with no error.
unsafe fn ids_in(event: *mut native::rd_kafka_event_t) -> TopicIds {
    let (mut ids, mut count) = (TopicIds::new(), 0);
    // SAFETY: such an answer has `count` descriptions, each with a name and an id.
    unsafe {
        let result = native::rd_kafka_event_DescribeTopics_result(event);
        let topics = native::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        for topic in (0..count).map(|index| *topics.add(index)) {
            let id = native::rd_kafka_TopicDescription_topic_id(topic);
            let high = native::rd_kafka_Uuid_most_significant_bits(id);
            let low = native::rd_kafka_Uuid_least_significant_bits(id);
            if (high, low) != (0, 0) && native::rd_kafka_TopicDescription_error(topic).is_null() {
                let name = rdkafka::util::cstr_to_owned(native::rd_kafka_TopicDescription_name(topic));
                ids.insert(name, format!("{high:016x}{low:016x}"));
            }
        }
    }
    ids
}
