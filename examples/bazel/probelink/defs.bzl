"""Rules that make a probe header, link with the pass, and check the result.

They use no symbol of rules_cc, so they suit any version of it and any toolchain.
"""

_PROBELINK = attr.label(
    doc = "The probelink program, built for the machines that run actions.",
    default = "@probelink//:probelink",
    allow_single_file = True,
    executable = True,
    cfg = "exec",
)

def _probelink_header_impl(ctx):
    ctx.actions.run(
        executable = ctx.executable.probelink,
        arguments = ["dtrace", "-h", "-s", ctx.file.src.path, "-o", ctx.outputs.out.path],
        inputs = [ctx.file.src],
        outputs = [ctx.outputs.out],
        mnemonic = "ProbelinkHeader",
        progress_message = "Making the probe header " + ctx.outputs.out.short_path,
    )

probelink_header = rule(
    doc = "Makes the header of a provider file, for the `srcs` or `hdrs` of a C or C++ rule.",
    implementation = _probelink_header_impl,
    attrs = {
        "src": attr.label(doc = "The provider file.", allow_single_file = [".d"], mandatory = True),
        "out": attr.output(doc = "The header.", mandatory = True),
        "probelink": _PROBELINK,
    },
)

_LinkInfo = provider(doc = "The link of a `cc_binary`.", fields = ["action", "image"])

def _link_aspect_impl(target, _ctx):
    files = target[DefaultInfo].files.to_list()
    for action in target.actions:
        images = [output for output in action.outputs.to_list() if output in files]
        if action.mnemonic == "CppLink" and images:
            return [_LinkInfo(action = action, image = images[0])]
    fail("{} links no C or C++ program or library".format(target.label))

_link_aspect = aspect(implementation = _link_aspect_impl)

def _arguments_for(image, link):
    """The compiler's arguments in `link`, with `image` as their output."""
    words = link.action.argv[1:]
    if link.image.path not in words:
        # They are in a response file, and a later output wins.
        return words + ["-o", image.path]

    # Bazel 4 lists the words of its response file, and then the file too.
    response_file = "@{}-2.params".format(link.image.path)
    return [image.path if word == link.image.path else word for word in words if word != response_file]

def _probelink_binary_impl(ctx):
    link = ctx.attr.binary[_LinkInfo]
    if ctx.attr.binary.label.package != ctx.label.package:
        fail("`binary` must be in this package, since an image finds its libraries by relative paths")
    image = ctx.actions.declare_file(ctx.label.name)

    compiler_arguments = ctx.actions.args()
    compiler_arguments.use_param_file("@%s")
    compiler_arguments.add_all(_arguments_for(image, link))
    ctx.actions.run(
        executable = ctx.executable.probelink,
        arguments = ["wrap", link.action.argv[0], compiler_arguments],
        inputs = link.action.inputs,
        outputs = [image],
        env = link.action.env,
        use_default_shell_env = "PATH" not in link.action.env,
        mnemonic = "ProbelinkLink",
        progress_message = "Linking {} with probelink".format(image.short_path),
    )

    # With the bare image among them, that would be linked too.
    of_binary = ctx.attr.binary[DefaultInfo].default_runfiles
    runfiles = ctx.runfiles(
        files = [file for file in of_binary.files.to_list() if file != link.image],
        symlinks = {entry.path: entry.target_file for entry in of_binary.symlinks.to_list()},
        root_symlinks = {entry.path: entry.target_file for entry in of_binary.root_symlinks.to_list()},
    )
    return [DefaultInfo(executable = image, runfiles = runfiles)]

probelink_binary = rule(
    doc = "Runs the link of a `cc_binary` under `probelink wrap`, in place of that rule's own.",
    implementation = _probelink_binary_impl,
    executable = True,
    attrs = {
        "binary": attr.label(doc = "The `cc_binary`, in the same package.", aspects = [_link_aspect], mandatory = True),
        "probelink": _PROBELINK,
    },
)

def _check_test_impl(ctx):
    program = ctx.actions.declare_file(ctx.label.name + ".check/probelink")
    ctx.actions.symlink(output = program, target_file = ctx.executable.probelink, is_executable = True)
    return [DefaultInfo(executable = program, runfiles = ctx.runfiles(files = ctx.files.data))]

_check_test = rule(
    implementation = _check_test_impl,
    test = True,
    attrs = {
        "data": attr.label_list(allow_files = True),
        "probelink": _PROBELINK,
    },
)

def probelink_check_test(name, target, providers = [], flags = [], **kwargs):
    """A test that runs `probelink check`.

    Args:
      name: The test's name.
      target: The image or the library to check.
      providers: Provider files, of which it must have every probe.
      flags: More flags for `check`, such as `--require-pseudo-probes`.
      **kwargs: The attributes that all tests have, and `probelink`.
    """
    required = ["--provider=$(rootpath {})".format(file) for file in providers]
    _check_test(
        name = name,
        args = ["check"] + required + flags + ["$(rootpaths {})".format(target)],
        data = [target] + providers,
        **kwargs
    )
