change = declare_dependency(
  link_with: static_library('change',
    'apply.c', 'bind.c', 'edit.c', 'examine.c', 'export.c', 'group.c', 'outcome.c', 'probe.c', 'replace.c', 'request.c',
    'targets.c', 'wait.c', 'waiter.c',
    dependencies: trial),
  dependencies: trial)
