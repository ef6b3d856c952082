//! Just enough HTTP to call a test cluster's own server.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

use super::Cluster;

pub struct Api {
    pub address: String,
    pub token: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub head: String,
    pub text: String,
}

impl Answer {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

impl Cluster {
    /// With a new token of whoever runs the test.
    pub fn api(&self) -> Api {
        self.until("gridmill status --json | grep -q 'http://'");
        let url = self.json("gridmill status --json")["url"].as_str().unwrap().to_owned();
        Api { address: url.trim_start_matches("http://").into(), token: self.ok("gridmill token new") }
    }
}

impl Api {
    pub fn with_token(&self, token: &str) -> Self {
        Self { address: self.address.clone(), token: token.trim().into() }
    }

    /// `line` is a method and a path. HTTP/1.0 keeps the body free of chunks.
    pub fn open(&self, line: &str, headers: &str, body: &str) -> BufReader<TcpStream> {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let (token, length) = (&self.token, body.len());
        let host = if headers.contains("Host:") { String::new() } else { format!("Host: {}\r\n", self.address) };
        let usual =
            format!("Authorization: Bearer {token}\r\nContent-Type: application/json\r\nContent-Length: {length}");
        stream.write_all(format!("{line} HTTP/1.0\r\n{host}{headers}{usual}\r\n\r\n{body}").as_bytes()).unwrap();
        BufReader::new(stream)
    }

    pub fn send(&self, line: &str, headers: &str, body: &str) -> Answer {
        let (mut stream, mut head, mut text) = (self.open(line, headers, body), String::new(), String::new());
        while stream.read_line(&mut head).unwrap() > 2 {}
        stream.read_to_string(&mut text).unwrap();
        Answer { status: head[9..12].parse().unwrap(), head, text }
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send(&format!("GET /api/v1/{path}"), "", "")
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.send(&format!("POST /api/v1/{path}"), "", &body.to_string())
    }
}
