//! What is particular to HDFS: its users, and the failures of its nodes.

mod faults;
mod users;
