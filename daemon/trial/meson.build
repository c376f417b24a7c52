trial = declare_dependency(
  link_with: static_library('trial',
    'buffers.c', 'difference.c', 'fault.c', 'kept.c', 'kernel.c', 'pointers.c', 'poison.c',
    'replay.c', 'sandbox.c', 'speed.c', 'take.c', 'trial.c', 'trust.c',
    dependencies: [finder, capture]),
  dependencies: [finder, capture])
