load("@lld//:flags.bzl", "LLD_FLAGS")
load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//probelink:defs.bzl", "probelink_binary", "probelink_check_test", "probelink_header")

probelink_header(
    name = "shop_header",
    src = "shop.d",
    out = "shop.h",
)

cc_binary(
    name = "shop_bare",
    srcs = [
        "shop.c",
        "shop.h",
    ],
    linkopts = LLD_FLAGS,
    tags = ["manual"],
)

probelink_binary(
    name = "shop",
    binary = ":shop_bare",
)

probelink_check_test(
    name = "shop_test",
    size = "small",
    providers = ["shop.d"],
    target = ":shop",
)
