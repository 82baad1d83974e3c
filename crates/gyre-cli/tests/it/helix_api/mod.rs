//! Helix's API, called as its clients call it, on a real server with a real agent.

mod blobs;
mod client;
mod guards;
mod sequences;
