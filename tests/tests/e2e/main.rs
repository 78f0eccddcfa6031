//! The built programs and the library, on real sockets and the real clock.

mod commands;
mod differential;
mod faults;
mod function;
mod into_gsi;
mod lifecycle;
mod localstack;
mod native;
mod runtime;
mod samples;
mod serve;
mod standalone;
mod team;
mod totals;
