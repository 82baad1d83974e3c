//! Moving content between stores, over any transport.
//!
//! A *pack* is a zstd stream. Inside it, [`MAGIC`] is followed by records and by the byte [`END`]. A record is the
//! byte [`BLOB`], a digest, the blob's size and an offset (both 64 bits, little-endian), and the content from that
//! offset on.

mod receive;
mod remote;
mod send;

pub use receive::PackLimits;
pub use remote::Remote;
pub use send::Pack;

const MAGIC: &[u8; 12] = b"gyre pack 1\n";
const END: u8 = 0;
const BLOB: u8 = 1;
/// A blob of this size travels alone, and what arrived of it is kept if the transfer is cut.
pub const RESUMABLE: u64 = 16 << 20;
