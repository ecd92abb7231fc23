//! A probe without a header: `shop:order-placed(int)`, on arm64.

#[inline(never)]
fn order(quantity: i32) {
    // SAFETY: the linker turns the call into a no-op.
    unsafe {
        std::arch::asm!(
            ".reference ___dtrace_typedefs$shop$v2",
            "bl ___dtrace_probe$shop$order__placed$v1$696e74",
            ".reference ___dtrace_stability$shop$v1$1_1_0_1_1_0_1_1_0_1_1_0_1_1_0",
            in("w0") quantity,
            clobber_abi("C"),
        );
    }
}

fn main() {
    order(std::env::args().count() as i32);
}
