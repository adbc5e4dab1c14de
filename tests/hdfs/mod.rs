//! Behaviour specific to HDFS: users and Kerberos logins, and failures of the cluster's nodes.

mod faults;
mod users;
