//! The formats of files as Hive tells them apart.

use std::fmt;

use crate::format::{Format, Serializer, avro};
use crate::hive::StorageFormat;

const LINES: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
/// Hive would otherwise end a line at its first byte 1, which separates columns.
const WHOLE_LINES: &[(&str, &str)] = &[("serialization.format", "1"), ("serialization.last.column.takes.rest", "true")];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileFormat {
    Parquet,
    Avro,
    SequenceFile,
    Text,
}

impl FileFormat {
    pub fn of(format: Format) -> Self {
        match format {
            Format::Parquet => Self::Parquet,
            Format::SequenceFile { .. } => Self::SequenceFile,
            Format::Stream { serializer: Serializer::Avro(_), .. } => Self::Avro,
            Format::Stream { serializer: Serializer::Text(_), .. } => Self::Text,
        }
    }

    /// The format of a file that starts with these four bytes.
    pub fn of_magic(start: &[u8]) -> Self {
        match start {
            weir_parquet::file::MAGIC => Self::Parquet,
            avro::MAGIC => Self::Avro,
            b"SEQ\x06" => Self::SequenceFile,
            _ => Self::Text,
        }
    }

    /// Whether a table with this input format reads such files. Each format has several classes, such as the
    /// `DeprecatedLzoTextInputFormat` of text, and their names all have the format's name.
    pub fn is_read_by(self, input_format: &str) -> bool {
        let class = input_format.rsplit('.').next().unwrap_or_default();
        let all = [Self::Parquet, Self::Avro, Self::SequenceFile, Self::Text];
        all.into_iter().find(|format| class.contains(&format.to_string())) == Some(self)
    }

    pub fn classes(self) -> StorageFormat {
        let (input_format, output_format, serde) = match self {
            Self::Parquet => (
                "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
                "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
                "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
            ),
            Self::Avro => (
                "org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat",
                "org.apache.hadoop.hive.ql.io.avro.AvroContainerOutputFormat",
                "org.apache.hadoop.hive.serde2.avro.AvroSerDe",
            ),
            Self::SequenceFile => (
                "org.apache.hadoop.mapred.SequenceFileInputFormat",
                "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat",
                LINES,
            ),
            Self::Text => (
                "org.apache.hadoop.mapred.TextInputFormat",
                "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
                LINES,
            ),
        };
        let serde_parameters = if serde == LINES { WHOLE_LINES } else { &WHOLE_LINES[..1] };
        StorageFormat { input_format, output_format, serde, serde_parameters }
    }
}

impl fmt::Display for FileFormat {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}
