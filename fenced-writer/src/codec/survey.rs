//! A walk over a value before it is encoded. It finds what MessagePack would get wrong, and stops
//! at a depth that the encoder and decoder can recurse to on a runtime's small stacks.

use std::fmt::Display;
use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use serde::de::value::Error;
use serde::ser::{self, Error as _, Serialize};

use crate::limits::MAX_DEPTH;

/// Returns a digest of the value in which floats count by their bits and maps have no order.
pub(super) fn survey<T: Serialize>(value: &T) -> Result<u64, Error> {
    value.serialize(Survey { depth: 0, digest: 0, key: 0 })
}

/// The digest of whatever is encoded as nil.
const NIL: u64 = 0;

#[derive(Clone, Copy)]
struct Survey {
    depth: usize,
    /// Of the parts so far.
    digest: u64,
    /// Of the map key whose value comes next.
    key: u64,
}

#[inline]
fn digest(value: impl Hash) -> u64 {
    // Odd, so never `NIL`.
    FixedState::default().hash_one(value) | 1
}

impl Survey {
    #[inline]
    fn inside(self, variant: u32) -> Result<Self, Error> {
        if self.depth == MAX_DEPTH {
            return Err(Error::custom(format_args!("it is nested more than {MAX_DEPTH} deep")));
        }
        Ok(Self { depth: self.depth + 1, digest: digest(variant), key: 0 })
    }

    #[inline]
    fn part<T: Serialize + ?Sized>(&mut self, part: &T) -> Result<(), Error> {
        self.digest = digest((self.digest, part.serialize(*self)?));
        Ok(())
    }
}

macro_rules! leaves {
    ($($method:ident($type:ty)),*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<u64, Error> {
            Ok(digest(value))
        }
    )*};
}

macro_rules! containers {
    ($($method:ident($($ignored:ty),*)),*) => {$(
        #[inline]
        fn $method(self, $(_: $ignored),*) -> Result<Self, Error> {
            self.inside(0)
        }
    )*};
}

impl ser::Serializer for Survey {
    type Ok = u64;
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    leaves! {
        serialize_bool(bool), serialize_char(char), serialize_str(&str), serialize_bytes(&[u8]),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_i128(i128), serialize_u128(u128), serialize_unit_struct(&'static str)
    }

    containers! {
        serialize_seq(Option<usize>), serialize_map(Option<usize>), serialize_tuple(usize),
        serialize_tuple_struct(&'static str, usize), serialize_struct(&'static str, usize)
    }

    fn serialize_f32(self, value: f32) -> Result<u64, Error> {
        Ok(digest(value.to_bits()))
    }

    fn serialize_f64(self, value: f64) -> Result<u64, Error> {
        Ok(digest(value.to_bits()))
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<u64, Error> {
        Ok(digest(value.to_string()))
    }

    fn serialize_unit(self) -> Result<u64, Error> {
        Ok(NIL)
    }

    fn serialize_none(self) -> Result<u64, Error> {
        Ok(NIL)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<u64, Error> {
        match value.serialize(self.inside(0)?)? {
            NIL => Err(Error::custom(
                "`Some(())`, `Some(None)` and a `Some` of null would read back as `None`; \
                 use a `bool` or an enum",
            )),
            digest => Ok(digest),
        }
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &str,
        value: &T,
    ) -> Result<u64, Error> {
        value.serialize(self.inside(0)?)
    }

    fn serialize_unit_variant(self, _: &str, variant: u32, _: &str) -> Result<u64, Error> {
        Ok(digest(variant))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        variant: u32,
        _: &str,
        value: &T,
    ) -> Result<u64, Error> {
        let mut inside = self.inside(variant)?;
        inside.part(value).map(|()| inside.digest)
    }

    // Two levels each: a map from the variant's name to its fields.
    fn serialize_tuple_variant(
        self,
        _: &str,
        variant: u32,
        _: &str,
        _: usize,
    ) -> Result<Self, Error> {
        self.inside(0)?.inside(variant)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        variant: u32,
        _: &str,
        _: usize,
    ) -> Result<Self, Error> {
        self.inside(0)?.inside(variant)
    }
}

macro_rules! in_order {
    ($($trait:ident::$method:ident($($name:ident)?)),*) => {$(
        impl ser::$trait for Survey {
            type Ok = u64;
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &str,)? part: &T) -> Result<(), Error> {
                $(self.part($name)?;)?
                self.part(part)
            }

            fn end(self) -> Result<u64, Error> {
                Ok(self.digest)
            }
        }
    )*};
}

in_order! {
    SerializeSeq::serialize_element(), SerializeTuple::serialize_element(),
    SerializeTupleStruct::serialize_field(), SerializeTupleVariant::serialize_field(),
    SerializeStruct::serialize_field(name), SerializeStructVariant::serialize_field(name)
}

impl ser::SerializeMap for Survey {
    type Ok = u64;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        key.serialize(*self).map(|key| self.key = key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.digest = self.digest.wrapping_add(digest((self.key, value.serialize(*self)?)));
        Ok(())
    }

    fn end(self) -> Result<u64, Error> {
        Ok(digest(self.digest))
    }
}
