compiler = declare_dependency(
  link_with: static_library('compiler',
    'build.c', 'declarations.c', 'declarator.c', 'directives.c', 'embedded_ptx.c', 'flags.c', 'frontend.c',
    'host_changes.c', 'includes.c', 'ptx.c', 'ptx_edit.c', 'shape_text.c', 'snapshot.c', 'source_graph.c',
    'tokens.c',
    'kernel_heads.c', 'launch_condition.c', 'shape_compile.c', 'shape_expression.c', 'shape_flags.c', 'shape_format.c',
    'signature.c', 'sweep.c', '../cuda/shape.c',
    'python_run.c', 'python_text.c',
    'architectures.c', 'command.c', 'conditions.c', 'host_flags.c', 'nvcc_flags.c', 'trust.c',
    dependencies: sass),
  dependencies: sass)
