//! Makes changes durable and answers history queries.
