methods = declare_dependency(
  link_with: static_library('methods',
    'assemble.c', 'attach.c', 'code.c', 'daemon.c', 'disassemble.c', 'dispatch.c', 'edit.c',
    'files.c', 'patches.c', 'patchfile.c', 'rewrite.c', 'save.c', 'status.c', 'targets.c',
    'values.c',
    dependencies: [proto, editor]),
  dependencies: [proto, editor])
