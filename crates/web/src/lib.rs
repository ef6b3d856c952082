//! REST, metrics and pages.
