"""Makes the probelink on the PATH a file that actions can declare."""

def _local_probelink_impl(ctx):
    program = ctx.which("probelink")
    if not program:
        fail("probelink is not on the PATH")
    ctx.symlink(program.realpath, "probelink")
    ctx.file("BUILD", 'exports_files(["probelink"])\n')

local_probelink = repository_rule(
    doc = "A repository with the one file `probelink`. The rules look for it as `@probelink//:probelink`.",
    implementation = _local_probelink_impl,
    environ = ["PATH"],
    local = True,
)
