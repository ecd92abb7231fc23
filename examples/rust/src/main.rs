//! A SystemTap probe in an inlined function. It fires only while a tracer listens.

use std::hint::black_box;

#[inline(always)]
fn take(quantity: i32) {
    probe::probe_lazy!(shop, order__placed, quantity);
}

#[inline(never)]
fn order(quantity: i32) {
    take(quantity);
}

fn main() {
    order(black_box(3));
}
