change = declare_dependency(
  link_with: static_library('change',
    'targets.c',
    dependencies: timer),
  dependencies: timer)
