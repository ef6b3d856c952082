//! The state machine of a cluster.
