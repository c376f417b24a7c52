inspector = declare_dependency(
  link_with: static_library('inspector',
    'arguments.c', 'warp_summary.c', 'datatype.c', 'launch_shape.c', 'reference.c', 'term.c',
    'variables.c',
    dependencies: [editor, linker]),
  dependencies: [editor, linker])
