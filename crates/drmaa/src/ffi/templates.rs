//! Job templates and their attributes.

use std::ffi::c_char;
use std::sync::{Mutex, MutexGuard};

use super::lists::List;
use super::pointers::{Buffer, Out, Text, Texts, put, required};
use crate::error::{Code, Error, Result};
use crate::lock;
use crate::session::Session;
use crate::template::{Scalar, Template, Vector};

/// Threads may share a template.
pub type TemplatePointer<'a> = Option<&'a Mutex<Template>>;

pub fn open(template: TemplatePointer<'_>) -> Result<MutexGuard<'_, Template>> {
    required(template, "the job template").map(lock)
}

fn unset(name: &str) -> Error {
    Code::AttributeValue.because(format_args!("{name} is not set"))
}

export! {
    fn drmaa_allocate_job_template(template: Out<Box<Mutex<Template>>>) {
        Session::current()?;
        put(template, Box::default())
    }

    fn drmaa_delete_job_template(template: Option<Box<Mutex<Template>>>) {
        required(template, "the job template")?;
Ok(())
    }

    fn drmaa_set_attribute(template: TemplatePointer, name: Text, value: Text) {
        open(template)?.set(Scalar::named(name.require("the name")?)?, value.require("the value")?)
    }

    fn drmaa_get_attribute(template: TemplatePointer, name: Text, value: *mut c_char, capacity: usize) {
        // SAFETY: the caller gives a buffer with its size.
        let value = unsafe { Buffer::new(value, capacity) }.require("the value")?;
        let attribute = Scalar::named(name.require("the name")?)?;
        value.fill(open(template)?.get(attribute).ok_or_else(|| unset(attribute.name()))?);
        Ok(())
    }

    fn drmaa_set_vector_attribute(template: TemplatePointer, name: Text, values: Texts) {
        let attribute = Vector::named(name.require("the name")?)?;
        open(template)?.set_vector(attribute, values.require("the values")?.map(Into::into).collect());
        Ok(())
    }

    fn drmaa_get_vector_attribute(template: TemplatePointer, name: Text, values: Out<Box<List>>) {
        let attribute = Vector::named(name.require("the name")?)?;
        put(values, List::of(open(template)?.get_vector(attribute).ok_or_else(|| unset(attribute.name()))?.to_vec()))
    }

    fn drmaa_get_attribute_names(names: Out<Box<List>>) {
        Session::current()?;
        put(names, List::of(Scalar::NAMES.iter().copied()))
    }

    fn drmaa_get_vector_attribute_names(names: Out<Box<List>>) {
        Session::current()?;
        put(names, List::of(Vector::NAMES.iter().copied()))
    }
}
