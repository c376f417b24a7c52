backend = declare_dependency(
  link_with: static_library('backend',
    'agent.c', 'helper.c', 'link.c', 'live.c', 'look.c', 'offline.c', 'processes.c', 'reserve.c',
    dependencies: cubin),
  dependencies: [cubin, dl])
