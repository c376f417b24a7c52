prober = declare_dependency(
  link_with: static_library('prober',
    'batch.c', 'probe_set.c', 'expression.c', 'hook.c', 'install.c', 'line_sites.c', 'lines.c', 'renumber.c',
    'ring.c', 'script.c', 'stage.c', 'stamps.c', 'trampoline.c', 'values.c',
    dependencies: inspector),
  dependencies: inspector)
