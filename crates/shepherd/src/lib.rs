//! Runs, contains and measures one attempt at a time.
