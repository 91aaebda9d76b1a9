//! A program written against the Rust API of release 0.1.0. It is never edited: if it stops compiling or passing, so
//! does somebody's program. A later release's additions get a module of their own.
//!
//! The macros state types and signatures for the compiler to check, and run nothing. The tests run the main paths.

use std::{
    marker::PhantomData,
    panic::{RefUnwindSafe, UnwindSafe},
};

use futures::Stream;
use serde::{Serialize, de::DeserializeOwned};

/// Each type before a colon has the traits in the brackets after it.
macro_rules! traits {
    ($($($type:ty),+: [$($bounds:tt)+];)+) => {
        $(const _: fn() = || {
            fn has<T: $($bounds)+>() {}
            $(has::<$type>();)+
        };)+
    };
}

/// The struct has these fields, of exactly these types.
macro_rules! fields {
    ($owner:ty { $($field:ident: $type:ty),+ $(,)? }) => {
        const _: fn($owner) = |mut it| {
            $(let _: std::marker::PhantomData<$type> = super::type_of(&mut it.$field);)+
        };
    };
}

/// These variants can be built, so they cannot gain a field.
macro_rules! variants {
    ($owner:ty { $($variant:ident $(($inner:ty))? $({ $($field:ident: $type:ty),+ })?),+ $(,)? }) => {
        const _: fn() = || {
            type Owner = $owner;
            $(let _: fn($($inner)? $($($type),+)?) -> Owner =
                variants!(@build $variant $(($inner))? $({ $($field),+ })?);)+
        };
    };
    (@build $variant:ident) => { || Owner::$variant };
    (@build $variant:ident ($inner:ty)) => { Owner::$variant };
    (@build $variant:ident { $($field:ident),+ }) => { |$($field),+| Owner::$variant { $($field),+ } };
}

/// These variants can only be matched, so they may gain fields.
macro_rules! growing_variants {
    ($owner:ident { $($variant:ident { $($field:ident: $type:ty),+ }),+ $(,)? }) => {
        const _: fn($owner) = |mut it| {
            $(if let $owner::$variant { $($field,)+ .. } = &mut it {
                $(let _: std::marker::PhantomData<$type> = super::type_of($field);)+
            })+
        };
    };
}

/// The type's functions take all that these signatures take, and give what they give. `it` is the receiver.
macro_rules! functions {
    ($owner:ty: $(fn $name:ident $(<$life:lifetime>)? ($($arg:ident: $type:ty),*) $(-> $result:ty)?;)+) => {
        #[allow(dead_code)]
        const _: () = {
            $(fn $name $(<$life>)? ($($arg: $type),*) $(-> $result)? {
                <$owner>::$name($($arg),*)
            })+
        };
    };
}

mod backends;
mod providers;
mod runtime;
mod servers;
mod values;
mod views;
mod workflows;

fn type_of<T>(_: &mut T) -> PhantomData<T> {
    PhantomData
}

trait Shared: Send + Sync + Unpin + 'static {}
impl<T: Send + Sync + Unpin + 'static> Shared for T {}

/// Has every auto trait.
trait Plain: Shared + UnwindSafe + RefUnwindSafe {}
impl<T: Shared + UnwindSafe + RefUnwindSafe> Plain for T {}

trait Serde: Serialize + DeserializeOwned {}
impl<T: Serialize + DeserializeOwned> Serde for T {}

/// What an `async fn` returns.
trait Later<T>: Future<Output = T> + Send {}
impl<T, F: Future<Output = T> + Send> Later<T> for F {}

trait Feed<T>: Stream<Item = T> + Send + Unpin + 'static {}
impl<T, S: Stream<Item = T> + Send + Unpin + 'static> Feed<T> for S {}
