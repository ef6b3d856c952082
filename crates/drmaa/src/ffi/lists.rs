//! The three kinds of list that the library hands out. They are one type here.

use std::ffi::{c_char, c_int};
use std::sync::Mutex;

use model::Bytes;

use super::guarded;
use super::pointers::{Buffer, Out, put, required};
use crate::error::Code;
use crate::lock;

/// Entries are made as they are read, since a bulk job may have millions.
pub struct List {
    length: u64,
    rest: Mutex<Box<dyn Iterator<Item = Bytes> + Send>>,
}

impl List {
    pub fn lazy(length: u64, entries: impl Iterator<Item = Bytes> + Send + 'static) -> Box<Self> {
        Box::new(Self { length, rest: Mutex::new(Box::new(entries)) })
    }

    pub fn of(entries: impl IntoIterator<Item = impl Into<Bytes>>) -> Box<Self> {
        let entries: Vec<_> = entries.into_iter().map(Into::into).collect();
        Self::lazy(entries.len() as u64, entries.into_iter())
    }
}

macro_rules! export_list {
    ($next:ident, $count:ident, $release:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $next(list: Option<&List>, value: *mut c_char, capacity: usize) -> c_int {
            // SAFETY: the caller gives a buffer with its size.
            let value = unsafe { Buffer::new(value, capacity) };
            guarded(Buffer::NONE, || {
                value.fill(lock(&required(list, "the list")?.rest).next().ok_or(Code::NoMoreElements)?);
                Ok(())
            })
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $count(list: Option<&List>, length: Out<c_int>) -> c_int {
            guarded(Buffer::NONE, || put(length, required(list, "the list")?.length.try_into().unwrap_or(c_int::MAX)))
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $release(list: Option<Box<List>>) {
            drop(list);
        }
    };
}

export_list!(drmaa_get_next_attr_name, drmaa_get_num_attr_names, drmaa_release_attr_names);
export_list!(drmaa_get_next_attr_value, drmaa_get_num_attr_values, drmaa_release_attr_values);
export_list!(drmaa_get_next_job_id, drmaa_get_num_job_ids, drmaa_release_job_ids);
