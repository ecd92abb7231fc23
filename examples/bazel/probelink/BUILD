# Copy this package into your own tree. docs/bazel.md describes its rules.
