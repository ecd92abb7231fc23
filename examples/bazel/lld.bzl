"""Finds lld for this example. Debian may have it only under a name such as `ld.lld-22`."""

def _local_lld_impl(ctx):
    for name in ["ld.lld"] + ["ld.lld-{}".format(version) for version in range(40, 10, -1)]:
        program = ctx.which(name)
        if program:
            flags = ["-fuse-ld=lld", "-B{}".format(program.realpath.dirname)]
            ctx.file("flags.bzl", "LLD_FLAGS = {}\n".format(repr(flags)))
            ctx.file("BUILD")
            return
    fail("ld.lld is not on the PATH")

local_lld = repository_rule(
    doc = "A repository whose `flags.bzl` has `LLD_FLAGS`, with which gcc or clang links through lld.",
    implementation = _local_lld_impl,
    environ = ["PATH"],
    local = True,
)
