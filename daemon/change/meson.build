change = declare_dependency(
  link_with: static_library('change',
    'apply.c', 'edit.c', 'group.c', 'probe.c', 'replace.c', 'request.c', 'targets.c',
    dependencies: timer),
  dependencies: timer)
