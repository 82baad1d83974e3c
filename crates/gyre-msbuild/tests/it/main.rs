mod bad_input;
mod corpus;
mod generated;
mod probes;
mod support;
mod workshop;
