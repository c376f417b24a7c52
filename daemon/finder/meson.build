finder = declare_dependency(
  link_with: static_library('finder',
    'board.c', 'catch.c', 'cause.c', 'dataflow.c', 'exits.c', 'fault_address.c', 'nan.c',
    'reading.c', 'reals.c', 'tripwire.c', 'vigil.c', 'watch.c',
    dependencies: timer),
  dependencies: timer)
