//! Comparisons with reference tools. `cargo xtask ci` installs the tools and runs these.

mod btf;
mod debug;
mod differential;
mod embedded;
mod inputs;
mod profile;
mod programs;
mod random;
mod real;
mod recipes;
mod ways_in;
