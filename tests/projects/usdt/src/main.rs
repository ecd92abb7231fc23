//! Probes through the `usdt` crate. This `main` needs no run-time library, so the emulator can run it.

#![no_main]

#[cfg(not(flag_was_kept))]
compile_error!("the user's RUSTFLAGS are lost");

#[usdt::provider]
mod shop {
    fn sale(quantity: u32, price: u64) {}
}

#[no_mangle]
extern "C" fn main(count: u32) -> u32 {
    shop::sale!(|| (count + 2, 40));
    count + 6
}
