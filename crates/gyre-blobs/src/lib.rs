//! Files stored by content: snapshot them, move them between machines, lay them out for a test.
//!
//! A *blob* is the content of one file. A *tree* is a blob that lists a folder. Both are named by a
//! [`Digest`]. Every call blocks. Any number of threads and processes may share a [`Store`], and any of them
//! may be killed at any moment.

mod error;
mod layout;
mod parallel;
mod remove;
mod source;
mod stamp;
mod store;
mod sys;
mod transfer;
mod tree;
mod tree_builder;

pub use error::{Blame, Error, Result};
pub use gyre_digest::Digest;
pub use layout::{Access, Checkout, LayOut, Scratch, Workspace};
pub use source::{Dropped, FetchOptions, TakeLimits, cryptography, redact_url};
pub use store::{Options, Origin, Pin, Removed, Roots, Store};
pub use transfer::{Pack, PackLimits, RESUMABLE, Remote};
pub use tree::{Entry, Kind, Tree};

/// The name that `bytes` have in any store.
pub fn digest_of(bytes: &[u8]) -> Digest {
    Digest(blake3::hash(bytes).into())
}
