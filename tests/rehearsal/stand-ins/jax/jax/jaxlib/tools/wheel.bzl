_Text = provider(fields = ["value"])

def _text_flag(ctx):
    return _Text(value = ctx.build_setting_value)

text_flag = rule(_text_flag, build_setting = config.string(flag = True))

def _jax_wheel(ctx):
    folder = ctx.actions.declare_directory("dist/" + ctx.attr.kind)
    ctx.actions.run_shell(
        inputs = ctx.files.srcs,
        outputs = [folder],
        command = 'python3 jaxlib/tools/build_wheel.py "$@"',
        arguments = [ctx.attr.kind, folder.path, ctx.attr.git_hash[_Text].value],
        use_default_shell_env = True,
    )
    return DefaultInfo(files = depset([folder]))

jax_wheel = rule(_jax_wheel, attrs = {"git_hash": attr.label(), "kind": attr.string(), "srcs": attr.label_list(allow_files = True)})
