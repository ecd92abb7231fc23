# Every test depends on these, and only `bazel coverage` runs them.

[filegroup(
    name = name,
    visibility = ["//visibility:public"],
) for name in [
    "coverage_report_generator",
    "lcov_merger",
]]
