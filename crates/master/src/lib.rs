//! The daemon that owns the cluster.
