//! Rust values as parameters and columns.

use std::borrow::Cow;
use std::fmt::Display;

use gyre_api::{Error, ErrorKind, Result};
use gyre_core::order::Rank;
use gyre_core::queue::Queue;
use gyre_core::verdict::Verdict;
use gyre_digest::Digest;
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    Null,
    Int(i64),
    Real(f64),
    Text(Cow<'a, str>),
    Blob(&'a [u8]),
}

pub(super) fn damaged(what: impl Display) -> Error {
    ErrorKind::Unavailable.because(format!("the farm's database is damaged: {what}"))
}

pub(super) trait Columns {
    fn column(&self, index: usize) -> Result<Value<'_>>;
}

/// Hands out a row's columns from left to right.
pub(crate) struct Row<'a> {
    columns: &'a dyn Columns,
    next: usize,
}

impl<'a> Row<'a> {
    pub(super) fn new(columns: &'a dyn Columns) -> Self {
        Self { columns, next: 0 }
    }

    pub fn borrow(&mut self) -> Result<Value<'a>> {
        self.next += 1;
        self.columns.column(self.next - 1)
    }

    pub fn take<T: FromValue>(&mut self) -> Result<T> {
        let value = self.borrow()?;
        T::from_value(&value)
            .ok_or_else(|| damaged(format_args!("{value:.80?} is no {}", std::any::type_name::<T>())))
    }
}

pub(crate) trait ToValue {
    fn to_value(&self) -> Value<'_>;
}

pub(crate) trait FromValue: Sized {
    fn from_value(value: &Value<'_>) -> Option<Self>;
}

/// A value stored as JSON text.
#[derive(Clone, Debug, Default)]
pub(crate) struct Json<T>(pub T);

macro_rules! column {
    ($type:ty, |$own:ident| $to:expr, |$pattern:pat_param| $from:expr) => {
        impl ToValue for $type {
            fn to_value(&self) -> Value<'_> {
                let $own = self;
                $to
            }
        }

        impl FromValue for $type {
            fn from_value(value: &Value<'_>) -> Option<Self> {
                let $pattern = value else { return None };
                $from
            }
        }
    };
}

column!(i64, |own| Value::Int(*own), |Value::Int(int)| Some(*int));
column!(i32, |own| Value::Int((*own).into()), |Value::Int(int)| (*int).try_into().ok());
column!(u32, |own| Value::Int((*own).into()), |Value::Int(int)| (*int).try_into().ok());
column!(u64, |own| Value::Int((*own).min(1 << 53) as i64), |Value::Int(int)| (*int).try_into().ok());
column!(bool, |own| Value::Int((*own).into()), |Value::Int(int)| Some(*int != 0));
column!(f64, |own| Value::Real(*own), |Value::Real(real)| Some(*real));
column!(Rank, |own| Value::Int(own.0), |Value::Int(int)| Some(Rank(*int)));
column!(String, |own| Value::Text(own.into()), |Value::Text(text)| Some(text.to_string()));
column!(Vec<u8>, |own| Value::Blob(own), |Value::Blob(bytes)| Some(bytes.to_vec()));
column!(Uuid, |own| Value::Text(own.to_string().into()), |Value::Text(text)| text.parse().ok());
column!(Queue, |own| Value::Text(own.as_str().into()), |Value::Text(text)| text.parse().ok());
column!(Verdict, |own| Value::Text(own.as_str().into()), |Value::Text(text)| Verdict::named(text));
column!(Digest, |own| Value::Blob(&own.0), |Value::Blob(bytes)| (*bytes).try_into().ok().map(Digest));

impl ToValue for str {
    fn to_value(&self) -> Value<'_> {
        Value::Text(self.into())
    }
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value<'_> {
        T::to_value(self)
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        if matches!(value, Value::Null) { Some(None) } else { T::from_value(value).map(Some) }
    }
}

impl<T: Serialize> ToValue for Json<T> {
    fn to_value(&self) -> Value<'_> {
        Value::Text(serde_json::to_string(&self.0).expect("stored types have only text keys").into())
    }
}

impl<T: DeserializeOwned> FromValue for Json<T> {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        let Value::Text(text) = value else { return None };
        serde_json::from_str(text).ok().map(Json)
    }
}
