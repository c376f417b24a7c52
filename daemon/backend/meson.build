backend = declare_dependency(
  link_with: static_library('backend',
    'agent.c', 'agent_code.c', 'agent_data.c', 'agent_rules.c', 'arrivals.c',
    'captures.c', 'debugger.c', 'fault_marks.c', 'faults.c', 'flush.c', 'helper.c', 'hooks.c',
    'inventory.c', 'layout.c', 'link.c', 'live.c', 'look.c', 'offline.c', 'operations.c', 'processes.c',
    'recordings.c', 'reserve.c', 'routes.c', 'rules.c', '../cuda/walk.c',
    dependencies: cubin),
  dependencies: [cubin, dl])
