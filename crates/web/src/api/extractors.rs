//! The parts of a request. A handler gets a part that cannot be read too, so that it answers in JSON.

use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::{Json, extract};

pub(super) type Body<T> = Result<Json<T>, JsonRejection>;

pub(super) type Path<T> = Result<extract::Path<T>, PathRejection>;

pub(super) type Query<T> = Result<extract::Query<T>, QueryRejection>;
