//! The sinks that write files, their formats and their rolling, and the `http`, `logger` and `null` sinks.

mod avro_files;
mod codecs;
mod file_roll;
mod formats;
mod http;
mod logger_and_null;
mod rolling;
