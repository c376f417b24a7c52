methods = declare_dependency(
  link_with: static_library('methods',
    'assemble.c', 'attach.c', 'code.c', 'daemon.c', 'database.c', 'disassemble.c', 'dispatch.c',
    'edit.c', 'files.c', 'kernels.c', 'patches.c', 'patchfile.c', 'replace.c', 'rewrite.c', 'save.c',
    'status.c', 'targets.c', 'values.c',
    dependencies: [proto, editor, linker]),
  dependencies: [proto, editor, linker])
