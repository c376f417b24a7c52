driver = declare_dependency(
  link_with: static_library('driver',
    'agent.c', 'helper.c', 'link.c', 'live.c', 'look.c', 'processes.c', 'reserve.c',
    dependencies: base),
  dependencies: [base, dl])
