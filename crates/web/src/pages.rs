//! The dashboard's files, as they are in `pages/`. They hold no data, so they need no token.

use std::sync::Arc;

use axum::Router;
use axum::http::header;
use axum::routing::get;

use crate::site::Site;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        [$((concat!("/", $name), include_str!(concat!("../pages/", $name)))),*]
    };
}

pub fn routes() -> Router<Arc<Site>> {
    let files = files![
        "index.html",
        "icon.svg",
        "style.css",
        "main.js",
        "lib/actions.js",
        "lib/api.js",
        "lib/chart.js",
        "lib/dom.js",
        "lib/format.js",
        "lib/live.js",
        "lib/parts.js",
        "views/doctor.js",
        "views/hosts.js",
        "views/job.js",
        "views/jobs.js",
        "views/overview.js",
        "views/reservations.js",
        "views/shares.js",
        "views/usage.js",
    ];
    files.into_iter().fold(Router::new(), |router, (path, text)| {
        let kind = match path.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        router.route(if path == "/index.html" { "/" } else { path }, get(([(header::CONTENT_TYPE, kind)], text)))
    })
}
