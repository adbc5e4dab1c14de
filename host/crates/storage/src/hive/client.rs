//! The calls that Weir makes about one table, on one connection. Every release from Hive 1.1 on has them.

use std::time::Duration;

use anyhow::{Context, Result};

use super::thrift::{self, Reply, STRING, STRUCT, Struct, Value};
use super::transport::Transport;
use super::{Definition, Table, TableName};

/// The type of Thrift's own exception for a method that the server lacks.
const UNKNOWN_METHOD: i64 = 1;
/// Changing a table's columns rewrites each of its partitions, so that call may take this many times as long.
const CASCADE_FACTOR: u32 = 10;

/// The metastore has answered a call with an exception. The connection can still be used.
#[derive(Debug, thiserror::Error)]
#[error("the metastore refuses: {message}")]
pub struct Refusal {
    exception: Exception,
    message: String,
}

impl Refusal {
    /// The refusal, if a call has ended with one. Any other failure stays an error.
    pub fn of<T>(outcome: Result<T>) -> Result<Option<Self>> {
        outcome.err().map(anyhow::Error::downcast).transpose()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Exception {
    /// The exception that has this id in the method's `throws`.
    Declared(i16),
    UnknownMethod,
    Other,
}

pub struct Client<'a> {
    pub(super) transport: Transport<'a>,
    pub(super) name: &'a TableName,
    pub(super) user: &'a str,
    pub(super) timeout: Duration,
    /// The server's URI.
    pub server: String,
    /// Whether the server has been found to lack `get_table_req`, which came with Hive 2.3.
    pub(super) is_old: bool,
}

impl Client<'_> {
    /// Names the user as whom a metastore without Kerberos opens the table's folders.
    pub(super) fn set_user(&mut self, timeout: Duration) -> Result<()> {
        let arguments = Struct::default().with(1, self.user).with(2, Value::list(STRING, Vec::<Value>::new()));
        // Hive's own client goes on after a refusal too.
        Refusal::of(self.call_within("set_ugi", &arguments, timeout)).map(drop)
    }

    pub fn table(&mut self) -> Result<Option<Table>> {
        const NO_SUCH_OBJECT: Exception = Exception::Declared(2);
        let mut found = Ok(Struct::default());
        if !self.is_old {
            let request = Struct::default().with(1, self.names());
            found = self.call("get_table_req", &request).map(|result| result.part(0).part(1).clone());
            self.is_old = is_refused(&found, Exception::UnknownMethod);
        }
        if self.is_old {
            found = self.call("get_table", &self.names()).map(|result| result.part(0).clone());
        }
        if is_refused(&found, NO_SUCH_OBJECT) { Ok(None) } else { Ok(Some(Table(found?))) }
    }

    pub fn has_database(&mut self) -> Result<bool> {
        const NO_SUCH_OBJECT: Exception = Exception::Declared(1);
        let found = self.call("get_database", &Struct::default().with(1, &*self.name.database));
        if is_refused(&found, NO_SUCH_OBJECT) { Ok(false) } else { found.map(|_| true) }
    }

    /// The table's folder must exist. A call that fails deletes a folder that the metastore believes it has made.
    pub fn create_table(&mut self, definition: Definition) -> Result<()> {
        let Table(table) = Table::external(self.name, self.user, definition);
        self.call("create_table", &Struct::default().with(1, table)).map(drop)
    }

    /// Gives the table and all its partitions the columns of `table`. Hive reads a partition by the partition's own
    /// columns, so a new column would otherwise stay null in the partitions that are still being filled.
    pub fn change_columns(&mut self, Table(table): Table) -> Result<()> {
        let arguments = self.names().with(3, table).with(4, true);
        self.call_within("alter_table_with_cascade", &arguments, self.timeout.saturating_mul(CASCADE_FACTOR)).map(drop)
    }

    /// Names such as `dt=2024-05-01/hr=03`, with Hive's escapes.
    pub fn partition_names(&mut self) -> Result<Vec<String>> {
        let names = self.call("get_partition_names", &self.names().with(3, -1_i16))?;
        Ok(names.items(0).iter().map(|name| name.text().to_owned()).collect())
    }

    /// Adds those of the partitions that the table lacks, or none if one is refused. Each is given by its values and
    /// its location. The folders must exist, because two clients that add a missing folder can make Hive delete it.
    pub fn add_partitions(&mut self, table: &Table, partitions: &[(&[String], String)]) -> Result<()> {
        let partitions = partitions.iter().map(|(values, location)| table.partition(values, location));
        let (if_not_exists, needs_result) = (true, false);
        let request = self.names().with(3, Value::list(STRUCT, partitions)).with(4, if_not_exists);
        self.call("add_partitions_req", &Struct::default().with(1, request.with(5, needs_result))).map(drop)
    }

    /// Drops the partition with these values, if the table has it. The metastore is asked to delete no files.
    pub fn drop_partition(&mut self, values: &[String]) -> Result<()> {
        const NO_SUCH_OBJECT: Exception = Exception::Declared(1);
        let values = Value::list(STRING, values.iter().map(String::as_str));
        let dropped = self.call("drop_partition", &self.names().with(3, values).with(4, false));
        if is_refused(&dropped, NO_SUCH_OBJECT) { Ok(()) } else { dropped.map(drop) }
    }

    fn names(&self) -> Struct {
        Struct::default().with(1, &*self.name.database).with(2, &*self.name.table)
    }

    fn call(&mut self, method: &str, arguments: &Struct) -> Result<Struct> {
        self.call_within(method, arguments, self.timeout)
    }

    fn call_within(&mut self, method: &str, arguments: &Struct, timeout: Duration) -> Result<Struct> {
        let reply = self.transport.exchange(&thrift::call(method, arguments), timeout);
        let (exception, fields) = match reply.with_context(|| self.server.clone())? {
            Reply::Exception(it) if it.number(2) == UNKNOWN_METHOD => (Exception::UnknownMethod, it),
            Reply::Exception(it) => (Exception::Other, it),
            Reply::Result(result) => match result.last_id().filter(|id| *id != 0) {
                Some(id) => (Exception::Declared(id), result.part(id).clone()),
                None => return Ok(result),
            },
        };
        // A message may go on with a whole stack trace.
        let message = fields.text(1).chars().take(400).map(|it| if it.is_control() { ' ' } else { it }).collect();
        Err(Refusal { exception, message }.into())
    }
}

fn is_refused<T>(outcome: &Result<T>, exception: Exception) -> bool {
    outcome.as_ref().is_err_and(|error| error.downcast_ref::<Refusal>().is_some_and(|it| it.exception == exception))
}
