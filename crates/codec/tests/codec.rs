//! The codec against another implementation of MessagePack, and against damaged input.

use std::collections::BTreeMap;

use gridmill_codec::{decode, encode};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Value {
    Unit,
    Unsigned(u64),
    Pair(i64, Option<bool>),
    Named { text: String, ratio: f64 },
    List(Vec<Value>),
    Table(BTreeMap<u32, Value>),
}

fn random(rng: &mut fastrand::Rng, depth: u32) -> Value {
    let length = [0, 1, 15, 16, 31, 32, 255, 256, 65_535, 65_536][rng.usize(..10)];
    match rng.u32(..if depth == 0 { 4 } else { 6 }) {
        0 => Value::Unit,
        1 => Value::Unsigned(rng.u64(..) >> rng.u32(..64)),
        2 => Value::Pair(rng.i64(..) >> rng.u32(..64), rng.bool().then(|| rng.bool())),
        3 => Value::Named { text: "x".repeat(length), ratio: rng.f64() },
        4 => Value::List((0..length.min(17)).map(|_| random(rng, depth - 1)).collect()),
        _ => Value::Table((0..length.min(17)).map(|_| (rng.u32(..), random(rng, depth - 1))).collect()),
    }
}

#[test]
fn it_writes_the_bytes_that_another_implementation_writes_and_reads_them_back() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let value = random(&mut rng, 2);
        let bytes = encode(&value).unwrap();
        assert!(bytes == rmp_serde::to_vec_named(&value).unwrap());
        assert!(decode::<Value>(&bytes).unwrap() == value);
        assert!(decode::<Value>(&bytes[..rng.usize(..bytes.len())]).is_err());
    }
}

#[test]
fn wide_numbers_and_sequences_of_unknown_length_read_back() {
    for number in [0, -1, i128::from(i64::MAX) + 1, i128::MIN] {
        assert_eq!(decode::<i128>(&encode(&number).unwrap()).unwrap(), number);
    }
    struct Evens;
    impl Serialize for Evens {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq((0..7).filter(|number| number % 2 == 0))
        }
    }
    assert_eq!(decode::<Vec<u8>>(&encode(&Evens).unwrap()).unwrap(), [0, 2, 4, 6]);
}

#[test]
fn a_field_from_a_later_version_is_passed_over() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Old {
        kept: u8,
    }
    #[derive(Serialize)]
    struct New {
        added: Value,
        kept: u8,
    }
    let added = random(&mut fastrand::Rng::with_seed(5), 2);
    assert_eq!(decode::<Old>(&encode(&New { added, kept: 7 }).unwrap()).unwrap(), Old { kept: 7 });
}

#[test]
fn deep_nesting_and_false_lengths_are_refused() {
    let deep = b"\x81\xa4List\x91".repeat(100_000);
    assert_eq!(decode::<Value>(&deep).unwrap_err().to_string(), "values are nested deeper than the limit of 128");
    assert_eq!(decode::<Vec<u64>>(b"\xdd\xff\xff\xff\xff").unwrap_err().to_string(), "expected more bytes");
}
