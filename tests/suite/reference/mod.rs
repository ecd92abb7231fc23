//! Comparisons with reference tools. `cargo xtask ci` installs the tools and runs these.

mod apple;
mod btf;
mod compiler;
mod debug;
mod differential;
mod embedded;
mod evidence;
mod gate;
mod header;
mod hosts;
mod inputs;
mod large;
mod lto;
mod notes;
mod processors;
mod profile;
mod programs;
mod projects;
mod random;
mod real;
mod recipes;
mod stand_in;
mod targets;
mod tracers;
mod uprobes;
mod ways_in;
